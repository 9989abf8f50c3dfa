// Command gws is a WebSocket echo or chat server on lxzan/gws.
package main

import (
	"bufio"
	"flag"
	"net"
	"net/http"
	"sync"

	"github.com/lxzan/gws"

	"github.com/whorl-engine/whorl/bench/internal/peer"
)

type echo struct{ gws.BuiltinEventHandler }

func (echo) OnMessage(conn *gws.Conn, m *gws.Message) {
	_ = conn.WriteMessage(m.Opcode, m.Bytes()) // A failure closes the connection.
	m.Close()
}

type room struct {
	gws.BuiltinEventHandler
	mu      sync.Mutex
	members map[*gws.Conn]struct{}
}

func (r *room) OnClose(conn *gws.Conn, _ error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.members, conn)
}

func (r *room) OnMessage(_ *gws.Conn, m *gws.Message) {
	defer m.Close()
	broadcaster := gws.NewBroadcaster(m.Opcode, m.Bytes())
	defer broadcaster.Close()
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.members {
		_ = broadcaster.Broadcast(conn) // A failure closes the connection.
	}
}

func main() {
	broadcast := flag.Bool("broadcast", false, "send each message to all clients")
	_, addr := peer.Flags()
	chat := &room{members: map[*gws.Conn]struct{}{}}
	var handler gws.Event = echo{}
	if *broadcast {
		handler = chat
	}
	// RFC 6455 demands the check, which is off by default.
	upgrader := gws.NewUpgrader(handler, &gws.ServerOption{CheckUtf8Enabled: true})

	// The lock keeps a client that has had its answer from missing a message.
	upgrade := func(tcp net.Conn, reader *bufio.Reader, r *http.Request) (*gws.Conn, error) {
		chat.mu.Lock()
		defer chat.mu.Unlock()
		conn, err := upgrader.UpgradeFromConn(tcp, reader, r)
		if err == nil && *broadcast {
			chat.members[conn] = struct{}{}
		}
		return conn, err
	}
	// This is what gws.Server does, which keeps less for a connection than net/http would.
	peer.Serve("tcp", addr, func(tcp *net.TCPConn) {
		reader := bufio.NewReader(tcp)
		r, err := http.ReadRequest(reader)
		if err != nil {
			return
		}
		if conn, err := upgrade(tcp, reader, r); err == nil {
			conn.ReadLoop()
		}
	})
}

//go:build linux

package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/whorl-engine/whorl/internal/testcert"
)

// A service is one way to run an example, and the clients that suit it.
type service struct {
	name    string
	program string // in the site's directory
	args    []string
	network string // "tcp" if empty
	secure  bool   // TLS from the first byte
	relays  bool   // is replaced on SIGHUP
	clients []func(*session) error
}

// A site is what the runs on all backends share: binaries, files and the network.
type site struct {
	dir              string
	cert             *testcert.Cert
	target           net.Listener // an echo server, for the proxy
	link             *link        // nil on loopback
	clients, servers endpoint
}

// fileSizes are those of the files that are served. Each is named after its size.
var fileSizes = []int{0, 1, 1000, 4096, 16385, 70_000, 300_000, 1 << 20, largest}

func (s *site) services() []*service {
	type clients = []func(*session) error
	secure := []string{"-cert", s.path("cert.pem"), "-key", s.path("key.pem")}
	files := []string{"-dir", s.dir}
	web := clients{pipelined(hello, echoBody, file), multiplexed(hello, echoBody, file), webSocketEcho}
	std := clients{pipelined(hello, echoBody, sleep)}
	return []*service{
		{name: "echo", program: "echo", clients: clients{echo}},
		{name: "echo-unix", program: "echo", network: "unix", args: []string{"-network", "unix"}, clients: clients{echo}},
		{name: "echo-udp", program: "echo", network: "udp", args: []string{"-network", "udp"}, clients: clients{datagrams}},
		{name: "proxy", program: "proxy", args: []string{"-to", s.target.Addr().String()}, clients: clients{echo}},
		{name: "offload", program: "offload", args: []string{"-delay", "200us"}, clients: clients{echo}},
		{name: "netconn", program: "netconn", clients: clients{echo}},
		{name: "kv", program: "kv", clients: clients{cache}},
		{name: "heartbeat", program: "heartbeat", args: []string{"-interval", heartbeatInterval.String()}, clients: clients{heartbeat}},
		{name: "starttls", program: "starttls", args: secure, clients: clients{startTLS}},
		{name: "restart", program: "restart", relays: true, clients: clients{askProcess}},
		{name: "web", program: "web", args: files, clients: web},
		{name: "web-tls", program: "web", args: slices.Concat(files, secure), secure: true, clients: web},
		{name: "stdhttp", program: "stdhttp", clients: std},
		{name: "stdhttp-tls", program: "stdhttp", args: secure, secure: true, clients: std},
		{name: "chat", program: "chat", clients: clients{chat}},
	}
}

func newSite(lossy bool, seed uint64) (_ *site, err error) {
	makeNoise()
	s := &site{cert: testcert.New(), clients: loopback, servers: loopback}
	if s.dir, err = os.MkdirTemp("", "whorl-soak"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			s.close()
		}
	}()
	err = errors.Join(s.write("cert.pem", s.cert.CertPEM), s.write("key.pem", s.cert.KeyPEM))
	for _, size := range fileSizes {
		err = errors.Join(err, s.write(strconv.Itoa(size), fileContent(size)))
	}
	if err != nil {
		return nil, err
	}
	if lossy {
		if s.link, err = newLink(seed); err != nil {
			return nil, fmt.Errorf("the lossy link, which needs root: %w", err)
		}
		s.clients, s.servers = s.link.ends[0], s.link.ends[1]
	}
	// The target is on the clients' side, so both of the proxy's connections cross the link.
	if s.target, err = within(s.clients, func() (net.Listener, error) { return net.Listen("tcp", s.clients.host+":0") }); err != nil {
		return nil, err
	}
	go serveEcho(s.target)
	return s, nil
}

func (s *site) close() {
	if s.target != nil {
		s.target.Close()
	}
	if s.link != nil {
		s.link.close()
	}
	os.RemoveAll(s.dir)
}

func (s *site) path(name string) string { return filepath.Join(s.dir, name) }

func (s *site) write(name string, content []byte) error {
	return os.WriteFile(s.path(name), content, 0o600)
}

// build compiles the examples as they are, with serve/probe.go laid over their source.
func (s *site) build(root string, services []*service) error {
	root, err := filepath.Abs(root)
	if err != nil {
		return err
	}
	overlay, _ := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(root, "examples/internal/serve/probe.go"): filepath.Join(root, "interop/soak/serve/probe.go"),
	}})
	if err := s.write("overlay.json", overlay); err != nil {
		return err
	}
	args := []string{"-C", root, "build", "-overlay", s.path("overlay.json"), "-o", s.dir}
	for _, service := range services {
		args = append(args, "./examples/"+service.program)
	}
	return execute("go", args...)
}

func execute(program string, args ...string) error {
	cmd := exec.Command(program, args...)
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%v: %w\n%s", cmd, err, output)
	}
	return nil
}

func serveEcho(listener net.Listener) {
	for {
		conn, err := listener.Accept()
		if err != nil {
			return
		}
		go func() {
			defer conn.Close()
			_, _ = io.Copy(conn, conn) // the client judges the outcome
		}()
	}
}

//go:build linux

package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"os/signal"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	address = flag.String("addr", "", "makes this program an echo server")
	flaw    = flag.String("flaw", "", "what that server does wrong")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *address != "" {
		serveFlawed()
		return
	}
	m.Run()
}

// leaked keeps what the flawed server leaks from the collector.
var leaked = make(chan []byte, 1<<16)

func serveFlawed() {
	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM)
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		panic(err)
	}
	go func() {
		for {
			if conn, err := listener.Accept(); err == nil {
				go echoFlawed(conn)
			}
		}
	}()
	fmt.Printf("listening on %v (tcp), backend none\n", listener.Addr())
	if <-stop; *flaw == "exit" {
		os.Exit(3)
	}
}

func echoFlawed(conn net.Conn) {
	defer conn.Close()
	switch *flaw {
	case "corrupt":
		var one [1]byte
		_, _ = io.CopyN(conn, conn, 100)
		n, _ := conn.Read(one[:])
		one[0] ^= 1
		_, _ = conn.Write(one[:n])
	case "truncate":
		_, _ = io.CopyN(conn, conn, 100)
		return
	case "append":
		defer io.WriteString(conn, "!") //nolint:errcheck // the client may have gone
	case "descriptor":
		_, _ = syscall.Open(os.DevNull, syscall.O_RDONLY, 0)
	case "goroutine":
		go func() { select {} }()
	case "memory":
		leaked <- make([]byte, 32<<10)
	case "log":
		fmt.Println("whorl: a channel failed")
	}
	_, _ = io.Copy(conn, struct{ io.Reader }{conn}) // without a splice, whose pipes are pooled
}

func brief() options {
	return options{
		root: "../..", duration: 300 * time.Millisecond, rate: 300, seed: 1,
		maxSize: 32 << 10, stall: 20 * time.Millisecond, settle: 20 * time.Second,
	}
}

// soakFlawed runs until it has had enough sessions, however slow the machine is.
func soakFlawed(t *testing.T, o options, flaw string) error {
	place, err := newSite(false, o.seed)
	require.NoError(t, err)
	defer place.close()
	self, err := os.Executable()
	require.NoError(t, err)
	require.NoError(t, os.Symlink(self, place.path("flawed")))

	ctx, enough := context.WithCancel(t.Context())
	defer enough()
	client := func(s *session) error {
		if s.server.tally.sessions.Load() >= 80 {
			enough()
		}
		return echo(s)
	}
	o.duration = time.Minute
	r := &run{options: o, site: place, backend: "none", out: t.Output()}
	return r.soak(ctx, []*service{{name: "flawed", program: "flawed", args: []string{"-flaw", flaw}, clients: []func(*session) error{client}}})
}

func TestEachFlawFailsTheSoak(t *testing.T) {
	for flaw, complaint := range map[string]string{
		"corrupt":    "wrong reply: from byte",
		"truncate":   "server leaving: false",
		"append":     `"!" follows the end`,
		"descriptor": "descriptors and is left with",
		"goroutine":  "goroutines and is left with",
		"memory":     "KiB of heap and is left with",
		"log":        "it logged",
		"exit":       "exit status 3",
	} {
		t.Run(flaw, func(t *testing.T) {
			t.Parallel()
			o := brief()
			o.settle = 50 * time.Millisecond
			assert.ErrorContains(t, soakFlawed(t, o, flaw), complaint)
		})
	}
}

func TestASoundServerPasses(t *testing.T) {
	t.Parallel()
	assert.NoError(t, soakFlawed(t, brief(), ""))
}

func TestTheLinkLosesPacketsButNoBytes(t *testing.T) {
	t.Parallel()
	place, err := newSite(true, 1)
	if errors.Is(err, os.ErrPermission) || errors.Is(err, os.ErrNotExist) || errors.Is(err, exec.ErrNotFound) {
		t.Skip(err)
	}
	require.NoError(t, err)
	defer place.close()
	conn, err := within(place.servers, func() (net.Conn, error) { return net.Dial("tcp", place.target.Addr().String()) })
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(sessionTimeout)))

	sent, got := noise[:256<<10], make([]byte, 256<<10)
	go conn.Write(sent) //nolint:errcheck // the read would fail too
	_, err = io.ReadFull(conn, got)
	require.NoError(t, err)
	assert.True(t, bytes.Equal(sent, got))
	assert.Greater(t, place.link.packets.Load(), int64(2*len(sent)/linkMTU))
	assert.Positive(t, place.link.lost.Load())
}

func TestBadOptionsAreRefused(t *testing.T) {
	for flag, spoil := range map[string]func(*options){
		"-time":   func(o *options) { o.duration = 0 },
		"-stall":  func(o *options) { o.stall = time.Minute },
		"-rate":   func(o *options) { o.rate = 0 },
		"-size":   func(o *options) { o.maxSize = largest + 1 },
		"matches": func(o *options) { o.only = "nothing" },
	} {
		o := brief()
		spoil(&o)
		assert.ErrorContains(t, soak(t.Context(), o), flag)
	}
}

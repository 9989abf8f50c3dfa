//go:build !linux

package engine

import (
	"fmt"
	"net/netip"
	"runtime"

	"github.com/whorl-engine/whorl/internal/sock"
)

type ringConfig struct{}

// startConnect is not needed: the blocking backend dials with package net.
var startConnect func(netip.AddrPort, *sock.Options) (sock.Socket, error)

// threadID is that of no loop, since none has a thread of its own here.
func threadID() int64 { return 0 }

func startNative(config Config) (*Group, error) {
	if config.Backend != Auto {
		return nil, fmt.Errorf("whorl: the %s backend needs Linux, and this is %s", config.Backend, runtime.GOOS)
	}
	g := startUnlocked(config)
	g.info.Fallback = fmt.Errorf("%s has neither io_uring nor epoll", runtime.GOOS)
	return g, nil
}

func (*Loop) prepare(*sock.Socket) error { return nil }

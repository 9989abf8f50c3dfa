package engine_test

import (
	"bytes"
	"context"
	"errors"
	"net"
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// Each setting gets a process and a network namespace of its own, since package net probes only once.
func TestWildcardHostsServeTheDocumentedFamilies(t *testing.T) {
	for _, setting := range []string{"plain", "bindv6only", "no-ipv6", "late-loopback"} {
		t.Run(setting, func(t *testing.T) {
			if testbed.IsChild() {
				checkFamilies(t, setting)
				return
			}
			child := testbed.Child(t)
			child.SysProcAttr = &syscall.SysProcAttr{Cloneflags: syscall.CLONE_NEWNET}
			output, err := child.CombinedOutput()
			if errors.Is(err, syscall.EPERM) {
				t.Skip("a network namespace needs CAP_SYS_ADMIN")
			}
			require.NoError(t, err, "%s", output)
			if bytes.Contains(output, []byte("--- SKIP: "+t.Name()+" ")) {
				t.Skipf("%s", output)
			}
		})
	}
}

func checkFamilies(t *testing.T, setting string) {
	if _, err := os.Stat("/proc/sys/net/ipv6"); err != nil {
		t.Skip("the kernel has no IPv6")
	}
	if name := map[string]string{"bindv6only": "bindv6only", "no-ipv6": "conf/all/disable_ipv6"}[setting]; name != "" {
		if err := os.WriteFile("/proc/sys/net/ipv6/"+name, []byte("1"), 0); err != nil {
			t.Skip("the namespace's settings cannot be changed: ", err)
		}
	}
	if setting == "late-loopback" {
		setLoopback(t, "127.9.9.9", "255.255.255.255")
		if l, err := net.Listen("tcp", ":0"); err == nil { // net now probes, and fails to bind 127.0.0.1
			_ = l.Close()
		}
	}
	setLoopback(t, "127.0.0.1", "255.0.0.0")
	hasIPv6 := setting != "no-ipv6"
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		g := b.Group(engine.Config{})
		for _, c := range []struct {
			network, host string
			ipv4, ipv6    bool
		}{
			{"tcp", "0.0.0.0", true, false},
			{"tcp", "::", true, hasIPv6},
			{"tcp", "", true, hasIPv6},
			{"tcp4", "", true, false},
			{"tcp6", "", false, hasIPv6},
		} {
			j := newJournal()
			ln, err := g.Listen(c.network, net.JoinHostPort(c.host, "0"), func(p *engine.Pipeline) {
				peer := p.Channel().RemoteAddr().(*net.TCPAddr)
				j.note("%v at %v", peer.AddrPort().Addr(), p.Channel().LocalAddr())
			}, nil)
			require.NoError(t, err, c)
			for host, served := range map[string]bool{"127.0.0.1": c.ipv4, "::1": c.ipv6} {
				address := net.JoinHostPort(host, portOf(ln))
				if err := failureOf(t, g.Dial(context.Background(), "tcp", address, nil, nil)); assert.Equal(t, served, err == nil, "%v from %s: %v", c, host, err) && served {
					j.want(t, host+" at "+address)
				}
			}
		}
	})
}

func setLoopback(t *testing.T, address, mask string) {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(fd)
	lo, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	lo.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFFLAGS, lo))
	require.NoError(t, lo.SetInet4Addr(net.ParseIP(address).To4()))
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFADDR, lo))
	require.NoError(t, lo.SetInet4Addr(net.ParseIP(mask).To4()))
	require.NoError(t, unix.IoctlIfreq(fd, unix.SIOCSIFNETMASK, lo))
}

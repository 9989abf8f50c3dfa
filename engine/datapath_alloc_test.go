package engine_test

import (
	"io"
	"net"
	"reflect"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// wantNoAllocsPerReply counts for the whole process, so the loop's allocations too.
func wantNoAllocsPerReply(t *testing.T, conn net.Conn, size int, request func() error) {
	if build.Checked {
		t.Skip("a checked build allocates")
	}
	reply := make([]byte, size)
	roundTrip := func() {
		err := request()
		if err == nil {
			_, err = io.ReadFull(conn, reply)
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	for range 20 {
		roundTrip()
	}
	assert.Zero(t, testing.AllocsPerRun(200, roundTrip), "%d bytes", size)
}

// bothWays passes every message on.
type bothWays struct{}

func (bothWays) OnWrite(c *engine.Context, msg any) error { return c.Write(msg) }

func (bothWays) OnRead(c *engine.Context, msg any) error {
	c.FireRead(msg)
	return nil
}

func TestEchoThroughFiveHandlersAllocatesNothing(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		conn, _ := b.Open(b.Group(engine.Config{}), nil, bothWays{}, bothWays{}, bothWays{}, bothWays{}, testbed.Echo)
		for _, size := range []int{64, 4 * kiB, 64 * kiB} {
			wantNoAllocsPerReply(t, conn, size, func() error {
				_, err := conn.Write(wireNoise()[:size])
				return err
			})
		}
	})
}

func TestChannelWriteFromAGoroutineAllocatesNothing(t *testing.T) {
	testbed.Kernel(t, func(t *testing.T, b *testbed.Bed) {
		conn, c := b.Open(b.Group(engine.Config{}), nil, bothWays{})
		for _, size := range []int{64, 32 * kiB} {
			wantNoAllocsPerReply(t, conn, size, func() error {
				held := bufpool.Get(size)
				defer held.Release()
				_, _ = held.Write(wireNoise()[:size])
				return c.Channel().Write(held)
			})
		}
	})
}

func TestChannelStaysInItsAllocationClass(t *testing.T) {
	assert.LessOrEqual(t, int(reflect.TypeFor[engine.Channel]().Size()), 208, "every idle connection has one")
}

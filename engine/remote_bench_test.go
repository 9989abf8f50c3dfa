package engine_test

import (
	"fmt"
	"io"
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// discardTarget accepts one connection. received gets its byte count at the EOF.
func discardTarget(b *testing.B) (address string, received <-chan int64) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	total := make(chan int64, 1)
	go func() {
		defer close(total)
		defer l.Close()
		if conn, err := l.Accept(); err == nil {
			defer conn.Close()
			// The wrappers keep io from choosing a smaller buffer.
			n, _ := io.CopyBuffer(struct{ io.Writer }{io.Discard}, struct{ io.Reader }{conn}, make([]byte, 256<<10))
			total <- n
		}
	}()
	return l.Addr().String(), total
}

// BenchmarkWriteFromGoroutines times writes to one connection, until the peer has read them all.
func BenchmarkWriteFromGoroutines(b *testing.B) {
	for _, goroutines := range []int{1, 8} {
		for _, size := range []int{64, 4 << 10, 256 << 10} {
			data := make([]byte, size)
			b.Run(fmt.Sprintf("goroutines=%d/size=%d", goroutines, size), func(b *testing.B) {
				besidePeer(b, func(b *testing.B) {
					address, received := discardTarget(b)
					conn, err := net.Dial("tcp", address)
					require.NoError(b, err)
					shareCalls(b, goroutines, func() error { _, err := conn.Write(data); return err })
					require.NoError(b, conn.Close())
					require.EqualValues(b, b.N*size, <-received)
				}, func(b *testing.B, bed *testbed.Bed) {
					address, received := discardTarget(b)
					ch := testbed.Await(b, bed.Group(engine.Config{}).Dial(b.Context(), "tcp", address, nil, nil))
					var msg any = data
					shareCalls(b, goroutines, func() error { return ch.Write(msg) })
					ch.Close()
					require.EqualValues(b, b.N*size, <-received)
				})
			})
		}
	}
}

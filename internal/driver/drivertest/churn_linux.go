package drivertest

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"sync"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/internal/driver"
)

// Peers that really run beside the driver stream small and bulk data at it, and end with a half-close.
// It echoes through small buffers, changing modes at random and pausing until its sends have gone.
func churn(r *rig) {
	r.options.SendBuffer = 40 << 10
	random := rand.New(rand.NewPCG(5, 6))
	var peers sync.WaitGroup
	var ends []*end
	for i := range 12 {
		e, peer := r.withPeer()
		e.collectPipes()
		e.onData = func(b *bufpool.Buf) {
			if e.got = append(e.got, b.Bytes()...); random.IntN(8) == 0 {
				e.receive(driver.Mode(random.IntN(int(driver.Splice) + 1)))
			}
		}
		e.receive(driver.On)
		ends = append(ends, e)
		data := sample(i + 600_000)[i:]
		peers.Go(func() { assert.NoError(r, pour(peer, cut(data, 300<<(i%8)))) })
		peers.Go(func() {
			got, err := io.ReadAll(peer)
			assert.NoError(r, err)
			assert.True(r, bytes.Equal(data, got), "the echo differs")
		})
	}
	r.until("all is echoed", func() bool {
		done := true
		for _, e := range ends {
			require.NoError(r, e.failure)
			if len(e.got) > 0 {
				e.write(e.got)
				e.got = nil
			}
			switch {
			case e.closing || e.sending:
			case e.eof:
				e.close(false)
			case e.mode == driver.Off:
				e.receive(driver.On)
			}
			done = done && e.closed
		}
		return done
	})
	peers.Wait()
}

func pour(peer net.Conn, pieces [][]byte) (err error) {
	for i := 0; i < len(pieces) && err == nil; i++ {
		_, err = peer.Write(pieces[i])
	}
	return errors.Join(err, peer.(interface{ CloseWrite() error }).CloseWrite())
}

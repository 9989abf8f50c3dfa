package ring_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/whorl-engine/whorl/ring"
)

func TestRecvSelectTakesOneBuffer(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	p := newPool(t, r, 2, 4)
	write(t, peer, "abcdef")
	r.Next(1).RecvSelect(local, p.Group())
	c := awaitOne(t, r)
	assert.False(t, c.More())
	assert.Equal(t, "abcd", p.take(t, c))
	wantQuiet(t, r)
}

func TestRecvMultishotRunsUntilEOF(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	p := newPool(t, r, 4, 8)
	r.Next(1).RecvMultishot(local, p.Group())
	for _, message := range []string{"a", "bb", "ccc", "dddd", "eeeee", "ffffff"} {
		write(t, peer, message)
		c := awaitOne(t, r)
		assert.True(t, c.More())
		assert.Equal(t, message, p.take(t, c))
	}
	require.NoError(t, unix.Shutdown(peer, unix.SHUT_WR))
	c := awaitOne(t, r)
	assert.Zero(t, c.Res)
	assert.False(t, c.More())
}

func TestEmptyBufferRingLosesNoData(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	p := newPool(t, r, 1, 4)
	write(t, peer, "abcdef")
	r.Next(1).RecvMultishot(local, p.Group())
	got := await(t, r, 2)
	assert.Equal(t, unix.ENOBUFS, got[1].Err())
	assert.False(t, got[1].More())

	assert.Equal(t, "abcd", p.take(t, &got[0]))
	r.Next(2).RecvSelect(local, p.Group())
	assert.Equal(t, "ef", p.take(t, awaitOne(t, r)))
}

func TestPollFirstWaitsForDataBeforeNeedingABuffer(t *testing.T) {
	r := newRing(t, ring.Config{})
	local, peer := tcpPair(t)
	buffers, err := r.NewBufferRing(1, 1)
	require.NoError(t, err)
	buf := make([]byte, 8)
	buffers.Add(buf, 0xbeef)

	r.Next(1).RecvMultishot(local, 1)
	assert.Equal(t, unix.ENOBUFS, awaitOne(t, r).Err(), "the buffer is not published yet")

	recv := r.Next(2)
	recv.PollFirst()
	recv.RecvMultishot(local, 1)
	wantQuiet(t, r)
	buffers.Publish()
	write(t, peer, "late")
	c := awaitOne(t, r)
	require.NoError(t, c.Err())
	id, _ := c.BufferID()
	assert.EqualValues(t, 0xbeef, id)
	assert.Equal(t, "late", string(buf[:c.Res]))
}

func TestLargestBufferRingWrapsItsTail(t *testing.T) {
	const entries = 32768
	r := newRing(t, ring.Config{CompletionEntries: 1024})
	local, peer := tcpPair(t)
	p := newPool(t, r, entries, 1)
	chunk := make([]byte, 256)
	for i := range chunk {
		chunk[i] = byte(i)
	}
	for received := 0; received < 2*entries+len(chunk); {
		write(t, peer, string(chunk))
		for range chunk {
			r.Next(1).RecvSelect(local, p.Group())
		}
		for _, c := range await(t, r, len(chunk)) {
			id, _ := c.BufferID()
			require.Equal(t, uint16(received%entries), id)
			require.Equal(t, byte(received), p.take(t, &c)[0])
			received++
		}
	}
}

func TestBufferGroupLifetime(t *testing.T) {
	r := newRing(t, ring.Config{})
	for _, entries := range []int{-1, 0, 3, 65536} {
		_, err := r.NewBufferRing(1, entries)
		assert.ErrorContains(t, err, "power of two up to 32768")
	}

	p := newPool(t, r, 1, 1)
	_, err := r.NewBufferRing(p.Group(), 1)
	assert.ErrorContains(t, err, "in use")

	require.NoError(t, p.Close())
	assert.Panics(t, p.Publish)
	local, _ := tcpPair(t)
	r.Next(1).RecvSelect(local, p.Group())
	assert.Equal(t, unix.ENOBUFS, awaitOne(t, r).Err())
	_, err = r.NewBufferRing(p.Group(), 1)
	assert.NoError(t, err)
}

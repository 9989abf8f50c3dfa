package bufpool

import (
	"bytes"
	"flag"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// The seed is fixed, unless the command line gives another.
func init() { _ = flag.Set("rapid.seed", "1") }

// noise is the source of test data, so that misplaced bytes show.
var noise = func() []byte {
	p := make([]byte, 1<<17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(p)
	return p
}()

// A model pairs buffers and composites that share memory with plain slices that do not.
type model struct {
	ledger   *Ledger
	accounts [2]Account
	bufs     [3]modelBuf
	queues   [2]modelQueue
	view     View
	wrapped  int // slices that have yet to come back
}

type modelBuf struct {
	*Held
	want []byte
}

type modelQueue struct {
	Composite
	want []byte
}

func (m *model) buf(t *rapid.T) *modelBuf {
	return &m.bufs[rapid.IntRange(0, len(m.bufs)-1).Draw(t, "buf")]
}

func (m *model) queue(t *rapid.T) *modelQueue {
	return &m.queues[rapid.IntRange(0, len(m.queues)-1).Draw(t, "queue")]
}

func (m *model) account(t *rapid.T) *Account {
	return []*Account{&m.accounts[0], &m.accounts[1], nil}[rapid.IntRange(0, 2).Draw(t, "account")]
}

func (m *model) replace(t *rapid.T, h *Held, want []byte) {
	b := m.buf(t)
	b.Release()
	*b = modelBuf{h, slices.Clone(want)}
}

// drawBytes favors the lengths at which copying turns into sharing, and blocks fill.
func drawBytes(t *rapid.T) []byte {
	n := rapid.SampledFrom([]int{4096, 1024, 1, 16 << 10, 64, 2048, 40_000}).Draw(t, "length")
	return noise[rapid.IntRange(0, 1<<16).Draw(t, "offset"):][:n+rapid.IntRange(-1, 1).Draw(t, "extra")]
}

func drawCount(t *rapid.T, limit int) int { return limit * rapid.IntRange(0, 8).Draw(t, "eighths") / 8 }

func drawRange(t *rapid.T, length int) (from, to int) {
	from = drawCount(t, length)
	return from, length - drawCount(t, length-from)
}

func requireBytes(t require.TestingT, want, got []byte) {
	require.True(t, bytes.Equal(want, got), "%d bytes differ from the %d wanted", len(got), len(want))
}

// change does one thing to b, and returns what it should then contain.
func change(t *rapid.T, b *Buf, want []byte) []byte {
	switch rapid.SampledFrom([]string{"write", "self", "spare", "string", "flip", "next", "truncate", "reset"}).Draw(t, "change") {
	case "write":
		p := drawBytes(t)
		_, _ = b.Write(p)
		return append(want, p...)
	case "self":
		from, to := drawRange(t, len(want))
		p := b.Bytes()[from:to]
		n := drawCount(t, len(want))
		b.Discard(n)
		_, _ = b.Write(p)
		return append(want, want[from:to]...)[n:]
	case "spare":
		p := drawBytes(t)
		room := b.Spare(len(p))
		clear(room)
		b.Commit(copy(room, p))
		return append(want, p...)
	case "string":
		_, _ = b.WriteString("text")
		return append(want, "text"...)
	case "flip":
		slices.Reverse(b.Mutable())
		slices.Reverse(want)
		return want
	case "next":
		n := drawCount(t, len(want))
		got, err := b.Next(n)
		require.NoError(t, err)
		requireBytes(t, want[:n], got)
		return want[n:]
	case "truncate":
		n := drawCount(t, len(want))
		b.Truncate(n)
		return want[:n]
	default:
		b.Reset()
		return nil
	}
}

// borrow does with b what a handler might: it perhaps changes it, and then keeps some of it.
func (m *model) borrow(t *rapid.T, b *Buf, want []byte) (*Held, []byte) {
	requireBytes(t, want, b.Bytes())
	if rapid.Bool().Draw(t, "changes") {
		want = change(t, b, slices.Clone(want))
	}
	from, to := drawRange(t, len(want))
	return b.Slice(from, to), want[from:to]
}

func (m *model) actions() map[string]func(*rapid.T) {
	return map[string]func(*rapid.T){
		"": m.check,
		"get": func(t *rapid.T) {
			h, p := m.account(t).Get(0), drawBytes(t)
			_, _ = h.Write(p)
			m.replace(t, h, p)
		},
		"wrap": func(t *rapid.T) {
			want := drawBytes(t)
			p := slices.Clone(want)
			m.wrapped++
			m.replace(t, Wrap(p, func() {
				requireBytes(t, want, p)
				clear(p)
				m.wrapped--
			}), want)
		},
		"change": func(t *rapid.T) {
			b := m.buf(t)
			b.want = change(t, &b.Buf, b.want)
		},
		"hold": func(t *rapid.T) {
			b := m.buf(t)
			m.replace(t, b.Hold(), b.want)
		},
		"sponsor": func(t *rapid.T) { Sponsor(&m.buf(t).Buf, m.account(t)) },
		"lend": func(t *rapid.T) {
			b := m.buf(t)
			from, to := drawRange(t, len(b.want))
			h, want := m.borrow(t, m.view.Of(&b.Buf, from, to), b.want[from:to])
			m.view.Clear()
			m.replace(t, h, want)
		},
		"append": func(t *rapid.T) {
			b, q := m.buf(t), m.queue(t)
			from, to := drawRange(t, len(b.want))
			q.Append(m.view.Of(&b.Buf, 0, from))
			q.Append(m.view.Of(&b.Buf, to, len(b.want)))
			m.view.Clear()
			q.want = slices.Concat(q.want, b.want[:from], b.want[to:])
		},
		"pack": func(t *rapid.T) {
			q, p := m.queue(t), drawBytes(t)
			_, _ = q.Write(p)
			q.want = append(q.want, p...)
		},
		"read": func(t *rapid.T) {
			q := m.queue(t)
			got := make([]byte, drawCount(t, len(q.want)))
			n, err := q.Read(got)
			require.NoError(t, err)
			requireBytes(t, q.want[:len(got)], got[:n])
			q.want = q.want[n:]
		},
		"lend pieces": func(t *rapid.T) {
			q := m.queue(t)
			rest := q.want
			for piece := range q.All(&m.view) {
				n := piece.Len()
				h, want := m.borrow(t, piece, rest[:n])
				m.replace(t, h, want)
				rest = rest[n:]
			}
			require.Empty(t, rest)
		},
	}
}

// check compares the contents, and works out every block's state and the ledger from the owners.
func (m *model) check(t *rapid.T) {
	claims := map[*block]claim{}
	for _, b := range m.bufs {
		requireBytes(t, b.want, b.Bytes())
		if b.block != nil {
			claims[b.block] += b.claim
		}
	}
	for i := range m.queues {
		q := &m.queues[i]
		require.Equal(t, len(q.want), q.Len())
		require.Equal(t, bytes.IndexByte(q.want, 7), q.IndexByte(7))
		requireBytes(t, q.want, bytes.Join(q.Pieces(make([][]byte, 0, len(q.parts)), q.Len()), nil))
		pinned, atLeast, atMost := map[*block]bool{}, 0, 0
		for _, p := range q.parts[q.head:] {
			claims[p.block] += p.claim
			atMost += len(p.block.mem)
			if !pinned[p.block] {
				pinned[p.block] = true
				atLeast += len(p.block.mem)
			}
		}
		require.GreaterOrEqual(t, q.Footprint(), atLeast)
		require.LessOrEqual(t, q.Footprint(), atMost)
	}
	charged := 0
	for b, sum := range claims {
		require.Equal(t, int64(sum), b.state.Load())
		if sum > oneCharge {
			charged += len(b.mem)
		}
	}
	require.Equal(t, charged, m.ledger.Bytes())
	require.Equal(t, charged, m.accounts[0].Bytes()+m.accounts[1].Bytes())
}

func TestBuffersMatchPlainSlices(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := &model{ledger: NewCheckedLedger()}
		for i := range m.accounts {
			m.accounts[i].Open(m.ledger)
		}
		for i := range m.bufs {
			m.bufs[i].Held = m.accounts[0].Get(0)
			m.bufs[i].want = change(t, &m.bufs[i].Buf, nil)
		}
		m.queues[1].Unsponsored = true
		defer func() {
			for _, b := range m.bufs {
				b.Release()
			}
			for i := range m.queues {
				m.queues[i].Reset()
			}
			require.Zero(t, m.accounts[0].Bytes())
			require.Zero(t, m.accounts[1].Bytes())
			require.Zero(t, m.wrapped)
			require.Empty(t, m.ledger.Leaks())
		}()
		t.Repeat(m.actions())
	})
}

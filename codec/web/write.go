package web

import (
	"cmp"
	"fmt"
	"net/http"
	"os"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/engine"
)

// holdBack is how much of a body waits for its end, so that a short one gets a length and one send.
const holdBack = 4 << 10

// Write implements [io.Writer] for the body. On a loop it never blocks; see [Reply.Stream]. On a
// goroutine, a detached reply waits while the client is behind.
func (w *Reply) Write(p []byte) (int, error) {
	if err := write(w, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

// WriteString implements [io.StringWriter].
func (w *Reply) WriteString(s string) (int, error) {
	if err := write(w, s); err != nil {
		return 0, err
	}
	return len(s), nil
}

// WriteBuf is Write for a buffer, which it neither consumes nor, unless it is small, copies.
func (w *Reply) WriteBuf(b *bufpool.Buf) error {
	if b.Len() <= holdBack {
		return write(w, b.Bytes())
	}
	if send, err := w.count(int64(b.Len())); !send {
		return err
	}
	return w.push(b)
}

// WriteFile adds part of a regular file to the body, by sendfile where that is possible. See
// [engine.FileRegion]. The caller may close f as soon as WriteFile returns.
func (w *Reply) WriteFile(f *os.File, offset, length int64) error {
	if length < 0 {
		w.note(fmt.Errorf("web: WriteFile: the length is negative: %d", length))
	}
	return w.writeRegion(engine.FileRegion{File: f, Offset: offset, Length: length})
}

func (w *Reply) writeRegion(region engine.FileRegion) error {
	if send, err := w.count(region.Length); !send {
		return err
	}
	if err := w.sendPending(); err != nil {
		return err
	}
	return w.result(w.stream.WriteFile(&region))
}

func write[T httpseam.Text](w *Reply, p T) error {
	if send, err := w.count(int64(len(p))); !send {
		return err
	}
	if len(w.pending)+len(p) <= holdBack {
		w.pending = append(w.pending, p...)
		return nil
	}
	// Pieces let a goroutine wait between them, and keep each in a block that the pool reuses.
	const largestPiece = 256 << 10
	for len(p) > 0 {
		size := min(len(p), largestPiece)
		b := bufpool.Get(size)
		b.Commit(copy(b.Spare(size), p[:size]))
		err := w.push(&b.Buf)
		if b.Release(); err != nil {
			return err
		}
		p = p[size:]
	}
	return nil
}

// count adds n bytes to the body's length, and reports whether they are to be sent.
func (w *Reply) count(n int64) (send bool, err error) {
	if promised := w.head.Length; promised >= 0 && n > promised-w.written {
		w.note(fmt.Errorf("web: the body is longer than its Content-Length of %d", promised))
	}
	if err := w.check(); err != nil {
		return false, err
	}
	if w.written += n; w.bodiless() && w.written > holdBack {
		return false, w.Flush() // so that a writer with no end learns when the client leaves
	}
	return n > 0 && !w.bodiless(), nil
}

func (w *Reply) bodiless() bool { return w.x.request.Method == http.MethodHead || w.contentless() }

func (w *Reply) contentless() bool {
	return w.head.Status == http.StatusNoContent || w.head.Status == http.StatusNotModified
}

func (w *Reply) push(b *bufpool.Buf) error {
	if err := w.sendPending(); err != nil {
		return err
	}
	return w.result(w.stream.Write(b))
}

func (w *Reply) sealHead() {
	w.started, w.head.Bodiless = true, w.bodiless()
	if w.head.Status == http.StatusNoContent {
		w.head.Length = -1
	}
}

// sendPending sends the head if that has not gone, and what was held back.
func (w *Reply) sendPending() error {
	if !w.started {
		w.sealHead()
		if err := w.result(w.stream.Start(&w.head)); err != nil {
			return err
		}
	}
	pending := w.pending
	if w.pending = pending[:0]; len(pending) == 0 || w.head.Bodiless {
		return nil
	}
	return w.result(w.stream.Write(w.view.OfBytes(pending)))
}

// Flush sends the head and what has been written. A handler on the loop needs it only to send a head
// by itself, since the rest leaves when its call returns.
func (w *Reply) Flush() error {
	if err := w.check(); err != nil {
		return err
	}
	if err := w.sendPending(); err != nil {
		return err
	}
	return w.result(w.stream.Flush())
}

// Stream has produce called again and again, whenever the client can take more, until it returns
// false or fails. Each call writes the next part of the body. The calls stop if the client leaves.
// The handler returns Stream's error. For a detached reply Stream makes the calls itself, and blocks.
func (w *Reply) Stream(produce func() (more bool, err error)) error {
	if err := w.check(); err != nil {
		return err
	}
	x := w.x
	for x.produce = produce; x.remote != nil && x.produce != nil; {
		if err := cmp.Or(x.produceOnce(), w.failure); err != nil || w.ended {
			x.produce = nil
			return err
		}
	}
	return nil
}

// End ends the reply. A handler's return does that too, so only a detached reply needs it.
func (w *Reply) End() error {
	if w.ended {
		return w.failure
	}
	h := &w.head
	if h.Length >= 0 && w.written != h.Length && !w.bodiless() {
		w.note(fmt.Errorf("web: the body has %d bytes, but its Content-Length is %d", w.written, h.Length))
	}
	if err := w.check(); err != nil {
		return err
	}
	if w.started || len(w.trailer) > 0 {
		if err := w.sendPending(); err != nil {
			return err
		}
		w.ended = true
		return w.result(w.stream.End(w.trailer))
	}
	// A handler that writes nothing for HEAD has not said how long the body would be.
	if w.sealHead(); h.Length < 0 && !w.contentless() && (w.written > 0 || !h.Bodiless) {
		h.Length = w.written
	}
	if w.ended = true; h.Bodiless {
		w.pending = w.pending[:0]
	}
	return w.result(w.stream.Send(h, w.view.OfBytes(w.pending)))
}

package stdhttp

import (
	"errors"
	"io"
	"net/http"
	"os"
	"syscall"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// copySize is how much ReadFrom reads at a time. A file of no more than that is quicker to copy than
// to send by sendfile, and is sure to have the length that it claims, unlike one of /proc or /sys.
const copySize = 64 << 10

// ReadFrom implements [io.ReaderFrom]. A regular file goes by sendfile if it can.
func (w *response) ReadFrom(src io.Reader) (n int64, err error) {
	if body, ok := src.(*body); ok {
		return body.copyTo(w.relay)
	}
	if w.oldVersion && w.peer.tls == nil {
		if n, err = w.sendFile(src); err != nil {
			return n, err
		}
	}
	b := bufpool.Get(copySize)
	defer b.Release()
	for err == nil {
		b.Reset()
		var got int
		if got, err = src.Read(b.Spare(copySize)); got > 0 {
			b.Commit(got)
			if err := w.relay(&b.Buf); err != nil {
				return n, err
			}
			n += int64(got)
		}
	}
	if err == io.EOF { //nolint:errorlint // io.Copy takes a wrapped one for a failure too
		return n, nil
	}
	return n, err
}

// relay writes a piece of a copy. Past the first few bytes of a known length net/http holds none of
// that back, and a relay of a slow source counts on it.
func (w *response) relay(piece *bufpool.Buf) error {
	return write(w, piece.Bytes(), func() error {
		if err := w.reply.WriteBuf(piece); err != nil || w.written < sniffLen || w.written >= w.length {
			return err
		}
		return w.reply.Flush()
	})
}

// A regularFile is an *os.File, or the wrapper in which [io.Copy] hands one over.
type regularFile interface {
	io.Seeker
	syscall.Conn
	Stat() (os.FileInfo, error)
}

// sendFile sends as much of src as is in a regular file now, which may be nothing, and consumes that.
func (w *response) sendFile(src io.Reader) (int64, error) {
	limited, ok := src.(*io.LimitedReader)
	if ok {
		src = limited.R
	}
	file, ok := src.(regularFile)
	if !ok || limited != nil && limited.N <= copySize {
		return 0, nil
	}
	info, statErr := file.Stat()
	offset, seekErr := file.Seek(0, io.SeekCurrent)
	if errors.Join(statErr, seekErr) != nil || !info.Mode().IsRegular() || info.Size()-offset <= copySize {
		return 0, nil //nolint:nilerr // it can still be read
	}
	length := info.Size() - offset
	if limited != nil {
		length = min(length, limited.N)
	}
	f, ok := file.(*os.File)
	if !ok {
		if f = duplicate(file); f == nil {
			return 0, nil
		}
		defer f.Close()
	}
	if sent, err := w.writeFile(f, offset, length); !sent {
		return 0, err
	}
	if limited != nil {
		limited.N -= length
	}
	_, err := file.Seek(offset+length, io.SeekStart)
	return length, err
}

// writeFile returns once the kernel has the bytes, since the handler may then change the file.
func (w *response) writeFile(f *os.File, offset, length int64) (sent bool, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err := w.admit(0); err != nil || w.length >= 0 && length > w.length-w.written || w.from.Method == http.MethodHead {
		return false, err
	}
	if w.sniffing {
		more := make([]byte, sniffLen-len(w.start))
		if _, err := f.ReadAt(more, offset); err != nil {
			return false, err
		}
		w.start = append(w.start, more...)
	}
	if err := w.admit(length); err != nil {
		return false, err
	}
	err = w.timed(func() error {
		if err := w.reply.WriteFile(f, offset, length); err != nil {
			return err
		}
		return w.drain()
	})
	return err == nil, err
}

// drain waits for the kernel to take what has been written, unless the client leaves first.
func (w *response) drain() error {
	ch, ctx := w.from.Channel(), w.from.Context()
	// The reply's writes are tasks of the loop, which a flush from here would overtake.
	flushed, err := engine.Submit(ch.Loop(), func() (*engine.Future[struct{}], error) { return ch.Flush(), nil }).Wait(ctx)
	if err == nil {
		_, err = flushed.Wait(ctx)
	}
	if ctx.Err() != nil {
		return w.reply.Flush() // a client that has only closed its side still gets the file
	}
	return err
}

package frame

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

const defaultLineSize = 64 << 10

var errDelimitedFile = fmt.Errorf("%w: a file may contain the delimiter", ErrUnframable)

// Lines is the format of lines that end in LF or CRLF alike. A message is a line without its ending.
// Writing one that contains LF is an error, and so is a final CR unless CRLF is set.
type Lines struct {
	// CRLF has the lines that are written end in CRLF rather than LF.
	CRLF bool
	// MaxSize is the size of the largest message. The default is 64 KiB.
	MaxSize int
}

type lines Lines

func (f Lines) framer() (_ framer, err error) {
	f.MaxSize, err = limitOr(f.MaxSize, defaultLineSize)
	return (*lines)(&f), err
}

func (f *lines) next(d *decoder, c *engine.Context, in *bufpool.Buf) (err error) {
	c.FireEach(func() any {
		p := in.Bytes()
		i := bytes.IndexByte(p[d.scanned:], '\n')
		end, size := len(p), len(p)
		if i >= 0 {
			end = d.scanned + i
			size = end + 1
		}
		if end > 0 && p[end-1] == '\r' {
			end--
		}
		if i >= 0 && end <= f.MaxSize && !d.skipping {
			return d.cut(in, 0, end, size)
		}
		err = d.noMessage(in, end, size, i >= 0, f.MaxSize)
		return nil
	})
	return err
}

// noMessage deals with a message of end bytes so far that is too long, or whose delimiter has not come.
func (d *decoder) noMessage(in *bufpool.Buf, end, size int, delimited bool, limit int) error {
	if end > limit || d.skipping {
		return d.skip(in, size, delimited, limit)
	}
	d.scanned = size
	return bufpool.ErrShort
}

func (f *lines) wrap(scratch, content []byte, _ int64) (envelope, error) {
	switch i := bytes.IndexByte(content, '\n'); {
	case content == nil:
		return envelope{}, errDelimitedFile
	case i >= 0:
		return envelope{}, fmt.Errorf("%w: the line has an LF at offset %d", ErrUnframable, i)
	case f.CRLF:
		return envelope{head: scratch, tail: "\r\n"}, nil
	case len(content) > 0 && content[len(content)-1] == '\r':
		return envelope{}, fmt.Errorf("%w: the line ends in CR, which would pass for part of its ending", ErrUnframable)
	}
	return envelope{head: scratch, tail: "\n"}, nil
}

// Delimited is the format of messages that each end in a delimiter, which is no part of them.
// Writing a message in which the peer would find the delimiter too early is an error.
type Delimited struct {
	// Delimiter is one byte or more.
	Delimiter string
	// MaxSize is the size of the largest message. The default is 64 KiB.
	MaxSize int
}

type delimited struct {
	Delimited
	mark []byte
}

func (f Delimited) framer() (_ framer, err error) {
	if f.Delimiter == "" {
		return nil, errors.New("the Delimiter is empty")
	}
	f.MaxSize, err = limitOr(f.MaxSize, defaultLineSize)
	return &delimited{f, []byte(f.Delimiter)}, err
}

func (f *delimited) next(d *decoder, c *engine.Context, in *bufpool.Buf) (err error) {
	c.FireEach(func() any {
		i := bytes.Index(in.Bytes()[d.scanned:], f.mark)
		end, size := d.scanned+i, d.scanned+i+len(f.mark)
		if i < 0 {
			end = max(in.Len()-len(f.mark)+1, 0) // the last few bytes may be the start of a delimiter
			size = end
		}
		if i >= 0 && end <= f.MaxSize && !d.skipping {
			return d.cut(in, 0, end, size)
		}
		err = d.noMessage(in, end, size, i >= 0, f.MaxSize)
		return nil
	})
	return err
}

func (f *delimited) wrap(scratch, content []byte, _ int64) (envelope, error) {
	if content == nil {
		return envelope{}, errDelimitedFile
	}
	i := bytes.Index(content, f.mark)
	if i < 0 {
		// One could also start in the message and end in the delimiter that follows it.
		from := max(len(content)-len(f.mark)+1, 0)
		i = from + bytes.Index(append(append(scratch, content[from:]...), f.mark...), f.mark)
	}
	if i < len(content) {
		return envelope{}, fmt.Errorf("%w: the delimiter %q starts at offset %d", ErrUnframable, f.Delimiter, i)
	}
	return envelope{head: scratch, tail: f.Delimiter}, nil
}

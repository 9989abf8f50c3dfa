package resp

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/engine"
)

// Server returns a handler for one channel that passes on each *[Command], inline ones too, and
// encodes each [Value] or *Value. It panics if a limit is negative.
//
// Bad input is logged and ends the input: the handlers get [engine.InputClosed], and when the channel
// closes the client gets an ERR behind the replies to its earlier commands.
func Server(limits *Limits) engine.Handler {
	return &server{limits: limits.resolved(), protocol: RESP2}
}

type server struct {
	codec.Stream
	limits   *Limits
	protocol Protocol
	command  Command
	words    *bufpool.Held // behind an inline command, without their quotes

	// A command that has come in part is good up to offset at, and has left arguments to go.
	at, left int
	refusal  *inputError
}

// Decode implements [codec.Decoder].
func (s *server) Decode(c *engine.Context, in *bufpool.Buf) error {
	if s.refusal != nil {
		in.Discard(in.Len())
		return nil
	}
	p := in.Bytes()[:min(in.Len(), s.limits.MaxSize)]
	var next int
	var err error
	if p[0] == byte(KindArray) {
		next, err = s.readArray(p)
	} else {
		next, err = s.readInline(c, p)
	}
	if err != nil {
		s.forget()
		return s.waitOrRefuse(c, next, err)
	}
	s.at, s.left, s.command.from = 0, 0, c
	if in.Discard(next); len(s.command.Args) > 0 { // Redis ignores an empty command
		c.FireRead(&s.command)
	}
	s.forget()
	return nil
}

func (s *server) forget() {
	if s.command.reset(); s.words != nil {
		s.words.Release()
		s.words = nil
	}
}

func (s *server) waitOrRefuse(c *engine.Context, need int, err error) error {
	if errors.Is(err, errShort) {
		if need <= s.limits.MaxSize {
			return s.Need(need)
		}
		err = pastLimit("a command", s.limits.MaxSize, "bytes")
	}
	s.refusal, _ = errors.AsType[*inputError](err)
	c.Report(err)
	s.EndInput(c)
	return nil
}

// readArray reads a command that comes whole in one pass. Of any other it checks each part as it
// comes, and reads it all again at the end, so the time is linear however it is split.
func (s *server) readArray(p []byte) (next int, err error) {
	if s.left > 0 {
		if next, err = s.readArguments(p, s.at, s.left, false); err != nil {
			return next, err
		}
	}
	n, next, err := readLength(p, 1)
	switch {
	case err != nil:
		return next, err
	case n == streamedLength:
		return 0, malformed("a command needs a length")
	case n > int64(s.limits.MaxElements):
		return 0, pastLimit("a command", s.limits.MaxElements, "arguments")
	}
	return s.readArguments(p, next, int(n), true)
}

func (s *server) readArguments(p []byte, at, left int, keep bool) (int, error) {
	for ; left > 0; left-- {
		arg, next, err := readArgument(p, at)
		if err != nil {
			s.at, s.left = at, left
			return next, err
		}
		if at = next; keep {
			s.command.Args = append(s.command.Args, arg)
		}
	}
	return at, nil
}

func readArgument(p []byte, at int) (arg []byte, next int, err error) {
	if at == len(p) {
		return nil, at + 1, errShort
	}
	if p[at] != byte(KindBulk) {
		return nil, 0, malformed("an argument starts with %q and not with '$'", p[at:at+1])
	}
	n, next, err := readLength(p, at+1)
	switch {
	case err != nil:
		return nil, next, err
	case n < 0:
		return nil, 0, malformed("an argument needs a length")
	}
	return readBody(p, next, n)
}

func (s *server) readInline(c *engine.Context, p []byte) (next int, err error) {
	p = p[:min(len(p), s.limits.MaxInline)]
	length := bytes.IndexByte(p[s.at:], '\n')
	if length < 0 {
		if s.at = len(p); s.at == s.limits.MaxInline {
			return 0, pastLimit("an inline command", s.limits.MaxInline, "bytes")
		}
		return len(p) + 1, errShort
	}
	line := p[:s.at+length]
	s.words = c.Alloc(len(line))
	s.command.Args, err = appendWords(s.command.Args, line, s.words.Spare(len(line))[:0])
	switch {
	case err != nil:
	case len(s.command.Args) > s.limits.MaxElements:
		err = pastLimit("a command", s.limits.MaxElements, "arguments")
	case string(s.command.Name()) == "HOST:":
		// Any web page can have a browser post to this port, and the body would pass for commands.
		err = malformed("this is an HTTP request")
	}
	return len(line) + 1, err
}

// Finish implements [codec.Finisher].
func (s *server) Finish(c *engine.Context, rest *bufpool.Buf) error {
	if rest.Len() > 0 && s.refusal == nil {
		s.refusal = &inputError{io.ErrUnexpectedEOF, "the input ended inside a command"}
		c.Report(s.refusal)
	}
	rest.Discard(rest.Len())
	return nil
}

// OnEnd implements [engine.EndHandler].
func (s *server) OnEnd(c *engine.Context, how engine.Ending) error {
	if s.refusal != nil && s.refusal.reason != "" {
		reply := Error("ERR Protocol error: " + s.refusal.reason)
		s.refusal = &inputError{} // it is told once, though both endings may come
		_ = s.encode(c, &reply)   // the output may have ended, which must not hold up the close
	}
	return c.End(how)
}

// OnWrite implements [engine.WriteHandler].
func (s *server) OnWrite(c *engine.Context, msg any) error {
	switch m := msg.(type) {
	case *Value:
		return s.encode(c, m)
	case Value:
		return s.encode(c, &m)
	case Protocol:
		if m != RESP2 && m != RESP3 {
			return fmt.Errorf("resp: there is no version %d of the protocol", m)
		}
		s.protocol = m
		return nil
	}
	return c.Write(msg)
}

func (s *server) encode(c *engine.Context, v *Value) error {
	e := takeEncoder(c, s.protocol)
	e.value(v)
	return e.finish()
}

// OnWriteFile implements [engine.FileHandler], so that a file between a header and a line end goes by sendfile.
func (s *server) OnWriteFile(c *engine.Context, region *engine.FileRegion) error {
	return c.Write(region)
}

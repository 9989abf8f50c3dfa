package simulation_test

import (
	"errors"
	"io"
	"net/http"
	"slices"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// httpOne has each of the client's records be a request's body, and each of the server's a reply's.
func httpOne(*run) *protocol {
	return &protocol{
		install: func(p *party, pipeline *engine.Pipeline) {
			if !p.isServer {
				pipeline.AddLast(http1.Client(nil))
			}
			if p.join(pipeline); p.isServer {
				pipeline.AddLast(http1.Server(p.serve(p), nil))
			}
		},
		message: func(_ *party, data []byte) any { return &http1.Request{Method: http.MethodPost, Body: data} },
		inPieces: func(p *party, data []byte) []any {
			messages := []any{&http1.Request{Method: http.MethodPost, ContentLength: pick(p.Rand(), -1, int64(len(data)))}}
			for _, piece := range p.cut(data) {
				messages = append(messages, piece)
			}
			return append(messages, new(http1.End))
		},
		unwrap: func(msg any) ([]byte, bool) {
			if piece, ok := msg.(*bufpool.Buf); ok {
				return piece.Bytes(), false
			}
			_, ended := msg.(*http1.End)
			return nil, ended
		},
		serve: func(p *party) web.Handler {
			return (&responder{p, func(*web.Request) (in, out *transcript) { return &p.peer.said, &p.said }}).serve
		},
	}
}

// A responder reads each request, and answers it with a record, in any of the ways that package web has.
type responder struct {
	*party
	transcripts func(*web.Request) (in, out *transcript)
}

func (s *responder) serve(w *web.Reply, r *web.Request) error {
	in, out := s.transcripts(r)
	hear := func(data []byte, whole bool) {
		err := in.hear(data, whole)
		s.check(err == nil, "%s, in a request: %v", s.name, err)
	}
	w.SetHeader("Date", "Sat, 01 Jan 2000 00:00:00 GMT") // the real one would change the size of HTTP/2's heads
	way := s.Rand().IntN(10)
	s.note("serve in way %d", way)
	switch {
	case way == 0 && s.heavy:
		s.mayBlock()
		size := s.recordSize()
		return web.Offload(func(w *web.Reply, r *web.Request) error {
			body, err := io.ReadAll(r)
			if hear(body, err == nil); err != nil {
				return err
			}
			return w.Send(http.StatusOK, "", out.add(mainVoice, size).data())
		})(w, r)
	case way < 5:
		return web.Gather(largestRecord, func(w *web.Reply, r *web.Request) error {
			hear(r.Body, true)
			return s.answer(w, out)
		})(w, r)
	}
	return r.OnBody(func(piece *bufpool.Buf) error { hear(piece.Bytes(), false); return nil }, func(err error) error {
		if err != nil {
			return err
		}
		hear(nil, true)
		return s.answer(w, out)
	})
}

func (s *responder) answer(w *web.Reply, out *transcript) error {
	r := out.add(mainVoice, s.recordSize())
	data, way := slices.Clone(r.data()), s.Rand().IntN(6)
	s.note("answer with %d bytes in way %d", r.size, way)
	pieces := s.cut(data)
	if s.oneIn(2) {
		w.SetLength(int64(r.size))
	}
	writeOne := func(w *web.Reply) (more bool, err error) {
		_, err = w.Write(pieces[0])
		clear(pieces[0])
		pieces = pieces[1:]
		return len(pieces) > 0, err
	}
	switch way {
	case 0:
		return w.WriteFile(s.file, int64(r.offset), int64(r.size))
	case 1:
		return w.Stream(func() (bool, error) { return writeOne(w) })
	case 2:
		detached, _ := w.Detach()
		if r.size > 1<<8 {
			s.mayBlock()
		}
		var next func()
		next = func() {
			if more, err := writeOne(detached); more && errors.Join(err, detached.Flush()) == nil {
				s.Go(next)
			} else if more {
				detached.Abort()
			} else {
				_ = detached.End() // the client checks the result
			}
		}
		s.Go(next)
		return nil
	}
	defer clear(data)
	return w.Send(http.StatusOK, "", data)
}

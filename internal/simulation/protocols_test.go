package simulation_test

import (
	"bytes"
	"fmt"
	"slices"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/codec/websocket"
	"github.com/whorl-engine/whorl/engine"
)

// A protocol is a way of carrying records.
type protocol struct {
	// install adds the codec, and has the party join.
	install func(p *party, pipeline *engine.Pipeline)
	// message returns the message for a record's data.
	message func(p *party, data []byte) any
	// unwrap returns the data in a message that was read, and whether a record ends with it.
	unwrap func(msg any) (data []byte, whole bool)
	// serve, if set, answers requests from behind the server's party, which then writes nothing itself.
	serve func(p *party) web.Handler

	takesBytes bool // in any form
	takesFiles bool
	inPieces   func(p *party, data []byte) []any // if a record can also be a series of messages
	heedsPause bool                              // at once
}

func (c *protocol) plain(p *party, r *record) any { return c.message(p, r.data()) }

// wrap returns a record in one of its forms, and a function that spoils what the write has borrowed.
func (c *protocol) wrap(p *party, r *record, onLoop bool) (messages []any, reclaim func()) {
	data := slices.Clone(r.data())
	reclaim = func() { clear(data) }
	switch form := p.Rand().IntN(6); {
	case form <= 1 && c.inPieces != nil && onLoop && !p.heavy:
		return c.inPieces(p, data), reclaim
	case form == 0 && c.takesFiles:
		return []any{p.region(r)}, reclaim
	case form == 1 && c.takesBytes:
		return []any{string(data)}, reclaim
	case form == 2 && c.takesBytes:
		b := buffer(data)
		return []any{b}, func() { clear(b.Mutable()); b.Release() }
	case form == 3 && c.takesBytes:
		pieces := new(bufpool.Composite)
		for _, piece := range p.cut(data) {
			b := buffer(piece)
			pieces.Append(&b.Buf)
			b.Release()
		}
		return []any{pieces}, pieces.Reset
	}
	return []any{c.message(p, data)}, reclaim
}

func (r *run) region(of *record) *engine.FileRegion {
	return &engine.FileRegion{File: r.file, Offset: int64(of.offset), Length: int64(of.size)}
}

func (r *run) cut(data []byte) (pieces [][]byte) {
	for len(data) > 0 {
		n := len(data)
		if len(pieces) < 5 {
			n = r.scale(n)
		}
		pieces, data = append(pieces, data[:n]), data[n:]
	}
	return pieces
}

func buffer(data []byte) *bufpool.Held {
	b := bufpool.Get(len(data))
	_, _ = b.Write(data)
	return b
}

func asBytes(_ *party, data []byte) any { return data }

func bare(*run) *protocol {
	return &protocol{
		install: (*party).join, message: asBytes, takesBytes: true, takesFiles: true, heedsPause: true,
		unwrap: func(msg any) ([]byte, bool) { return msg.(*bufpool.Buf).Bytes(), false },
	}
}

func framed(r *run) *protocol {
	format := pick[frame.Format](r.Rand(), frame.Lines{MaxSize: largestRecord}, frame.Lines{CRLF: true, MaxSize: largestRecord},
		frame.Delimited{Delimiter: "<->", MaxSize: largestRecord}, frame.Length{}, frame.Length{Width: 3, LittleEndian: true}, frame.Varint{})
	return &protocol{
		install: func(p *party, pipeline *engine.Pipeline) { pipeline.AddLast(frame.New(format)); p.join(pipeline) },
		message: asBytes, takesBytes: true, heedsPause: true,
		unwrap: func(msg any) ([]byte, bool) { return msg.(*bufpool.Buf).Bytes(), true },
	}
}

func redis(*run) *protocol {
	return &protocol{
		install: func(p *party, pipeline *engine.Pipeline) {
			if p.isServer {
				pipeline.AddLast(resp.Server(nil))
			} else {
				pipeline.AddLast(resp.Client(nil))
			}
			p.join(pipeline)
		},
		message: func(p *party, data []byte) any {
			half := len(data) / 2
			if p.isServer {
				return resp.Array(resp.Bulk(data[:half]), resp.Array(resp.Bulk(data[half:])))
			}
			return &resp.Command{Args: [][]byte{data[:half], data[half:]}}
		},
		unwrap: func(msg any) ([]byte, bool) {
			if command, ok := msg.(*resp.Command); ok {
				return bytes.Join(command.Args, nil), true
			}
			parts := msg.(*resp.Value).Elements()
			return slices.Concat(parts[0].Bytes(), parts[1].Elements()[0].Bytes()), true
		},
		heedsPause: true,
	}
}

func webSocket(r *run) *protocol {
	// The close handshake has to outlast the programs' pauses.
	config := websocket.Config{Compression: r.oneIn(3), CloseTimeout: 20 * time.Second}
	return &protocol{
		install: func(p *party, pipeline *engine.Pipeline) {
			if r.mayOutstayLinger = r.mayOutstayLinger || p.tls; p.isServer {
				pipeline.AddLast(http1.Server(websocket.Handler(p.join, &config), nil))
			} else {
				websocket.Client("ws://localhost/", p.join, &websocket.DialConfig{Config: config})(pipeline)
			}
		},
		message: func(_ *party, data []byte) any {
			if len(data)%2 == 0 {
				return websocket.Binary(data)
			}
			return new(websocket.Message).SetText(data)
		},
		inPieces: func(_ *party, data []byte) []any {
			return []any{websocket.Ping{Data: fmt.Sprint(len(data))}, websocket.Binary(data)}
		},
		unwrap:     func(msg any) ([]byte, bool) { return msg.(*websocket.Message).Bytes(), true },
		takesBytes: true, heedsPause: true,
	}
}

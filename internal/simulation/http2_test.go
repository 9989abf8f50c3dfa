package simulation_test

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strconv"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/http2"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// httpTwo is httpOne with many requests at once. Each has transcripts of its own, and the client's party
// is told of them in order, as each has been answered.
func httpTwo(r *run) *protocol {
	client := &h2Client{window: firstWindow, streamWindow: firstWindow}
	return &protocol{
		install: func(p *party, pipeline *engine.Pipeline) {
			if !p.isServer {
				client.party = p
				pipeline.AddLast(client)
			}
			switch p.join(pipeline); {
			case !p.isServer:
			case p.tls || r.oneIn(2):
				pipeline.AddLast(http2.Only(p.serve(p), nil))
			default:
				pipeline.AddLast(http2.Server(p.serve(p), nil))
			}
		},
		message: asBytes, takesBytes: true,
		unwrap: func(msg any) ([]byte, bool) { return msg.([]byte), true },
		serve: func(p *party) web.Handler {
			return (&responder{p, func(r *web.Request) (in, out *transcript) {
				i, _ := strconv.Atoi(string(r.Path[1:]))
				return &client.streams[i].request, &client.streams[i].reply
			}}).serve
		},
	}
}

// From RFC 9113.
const (
	frameData, frameHeaders, frameReset, frameSettings, framePing, frameGoAway, frameWindow = 0, 1, 3, 4, 6, 7, 8

	flagEndStream, flagAck, flagEndHeaders = 1, 1, 4
	settingWindow                          = 4
	frameHeadSize, largestFrame            = 9, 16 << 10
	firstWindow                            = 65535

	openStreams = 20 // well within what the server allows
)

// An h2Client sends each write as the body of a request. It shares no code with the server.
type h2Client struct {
	codec.Stream
	party                *party
	streams              []*h2Stream
	begun, told          int
	window, streamWindow int // the server's
	ending               bool
}

type h2Stream struct {
	body, unsent   []byte
	credit         int // on top of the first window
	request, reply transcript
	over, reset    bool
}

func (h *h2Client) send(c *engine.Context, kind, flags byte, stream int, payload []byte) {
	head := binary.BigEndian.AppendUint32(nil, uint32(len(payload))<<8|uint32(kind))
	_ = c.Write(slices.Concat(binary.BigEndian.AppendUint32(append(head, flags), uint32(stream)), payload))
}

func (h *h2Client) OnAdd(c *engine.Context) error {
	_ = c.Write("PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n")
	h.send(c, frameSettings, 0, 0, binary.BigEndian.AppendUint32([]byte{0, settingWindow}, uint32(1000+h.party.scale(1<<20))))
	return nil
}

func (h *h2Client) OnWrite(c *engine.Context, msg any) error {
	if h.ending {
		return nil
	}
	body := slices.Clone(msg.(*bufpool.Buf).Bytes())
	s := &h2Stream{body: body, unsent: body}
	s.request.said[body[0]-'a'] = []*record{{offset: bytes.Index(noise, body), size: len(body)}}
	h.streams = append(h.streams, s)
	c.AddBacklog(len(body))
	h.advance(c)
	return nil
}

// advance runs only in outbound callbacks. Anywhere else a write would first take in those of other
// goroutines, and so re-enter it.
func (h *h2Client) advance(c *engine.Context) {
	for ; h.begun < min(len(h.streams), h.told+openStreams); h.begun++ {
		path := "/" + strconv.Itoa(h.begun)
		const post, http, literalPath, literalHost = 0x83, 0x86, 0x04, 0x01 // RFC 7541, appendix A
		h.send(c, frameHeaders, flagEndHeaders, 2*h.begun+1, append([]byte{post, http, literalHost, 1, 'h', literalPath, byte(len(path))}, path...))
	}
	for i := h.told; i < h.begun; i++ {
		for s := h.streams[i]; len(s.unsent) > 0 && min(h.window, h.streamWindow+s.credit) > 0; {
			n, flags := min(len(s.unsent), h.window, h.streamWindow+s.credit, largestFrame), byte(0)
			if n == len(s.unsent) {
				flags = flagEndStream
			}
			c.AddBacklog(-n)
			h.send(c, frameData, flags, 2*i+1, s.unsent[:n])
			s.unsent, s.credit, h.window = s.unsent[n:], s.credit-n, h.window-n
		}
	}
}

func (h *h2Client) OnFlush(c *engine.Context, p *engine.Promise) error {
	h.advance(c)
	return c.Flush(p)
}

// OnEnd keeps the output open for as long as the server may need a window.
func (h *h2Client) OnEnd(c *engine.Context, how engine.Ending) error {
	if h.ending = how == engine.CloseWrite && h.told < len(h.streams); h.ending {
		return nil
	}
	return c.End(how)
}

func (h *h2Client) OnRemove(c *engine.Context) {
	for _, s := range h.streams {
		h.drop(c, s)
	}
	h.Stream.OnRemove(c)
}

func (*h2Client) drop(c *engine.Context, s *h2Stream) {
	c.AddBacklog(-len(s.unsent))
	s.unsent = nil
}

func (h *h2Client) Decode(c *engine.Context, in *bufpool.Buf) error {
	head := in.Bytes()
	if len(head) < frameHeadSize {
		return bufpool.ErrShort
	}
	size := frameHeadSize + int(binary.BigEndian.Uint32(head)>>8)
	if len(head) < size {
		return h.Need(size)
	}
	h.take(c, head[3], head[4], int(binary.BigEndian.Uint32(head[5:])), head[frameHeadSize:size])
	in.Discard(size)
	h.tell(c)
	if next := c.Next(); next != nil {
		_ = next.Flush(nil)
	}
	if h.ending && h.told == len(h.streams) {
		h.ending = false
		return c.CloseWrite()
	}
	return nil
}

func (h *h2Client) take(c *engine.Context, kind, flags byte, id int, payload []byte) {
	p, s := h.party, new(h2Stream)
	if id > 0 {
		s = h.streams[id/2]
	}
	switch kind {
	case frameSettings:
		for setting := range slices.Chunk(payload, 6) {
			if setting[1] == settingWindow {
				h.streamWindow = int(binary.BigEndian.Uint32(setting[2:]))
			}
		}
		if flags&flagAck == 0 {
			h.send(c, kind, flagAck, 0, nil)
		}
	case framePing:
		h.send(c, kind, flagAck, 0, payload)
	case frameWindow:
		if s.credit += int(binary.BigEndian.Uint32(payload)); id == 0 {
			h.window += s.credit
		}
	case frameData, frameHeaders:
		p.check(!s.over, "%s got a frame after the end of stream %d", p.name, id)
		if s.over = flags&flagEndStream != 0; kind == frameHeaders {
			s.reset = s.reset || len(s.reply.said[mainVoice]) == 0 // an error's status
			payload = nil
		}
		if !s.reset {
			err := s.reply.hear(payload, s.over)
			p.check(err == nil, "%s, stream %d: %v", p.name, id, err)
		}
		if more := binary.BigEndian.AppendUint32(nil, uint32(len(payload))); len(payload) > 0 {
			h.send(c, frameWindow, 0, 0, more)
			h.send(c, frameWindow, 0, id, more)
		}
	case frameReset:
		s.reset, s.over = s.reset || !s.over, true
		h.drop(c, s)
	case frameGoAway:
		p.check(binary.BigEndian.Uint32(payload[4:]) == 0 || !p.flawless(), "%s was sent away: %q", p.name, payload)
	}
	p.check(!s.reset || !p.flawless(), "%s: stream %d has failed: frame %d, %.40q", p.name, id, kind, payload)
}

// tell passes on a stand-in for each reply that has come, and has the request count as read.
func (h *h2Client) tell(c *engine.Context) {
	for p := h.party; h.told < h.begun && h.streams[h.told].over; {
		s := h.streams[h.told]
		h.told++
		_, heard := s.reply.count()
		p.check(heard == 1 || s.reset, "%s got an empty reply", p.name)
		err := p.said.hear(s.body, true)
		p.check(err == nil, "%s: %v", p.name, err)
		c.FireRead(p.peer.said.add(mainVoice, 1).data())
	}
}

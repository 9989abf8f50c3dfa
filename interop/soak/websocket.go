//go:build linux

package main

import (
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/gorilla/websocket"
)

func (s *session) upgrade(compress bool) (*websocket.Conn, error) {
	if err := s.open("http/1.1"); err != nil {
		return nil, err
	}
	dialer := websocket.Dialer{
		NetDial:           func(_, _ string) (net.Conn, error) { return s.conn, nil },
		WriteBufferSize:   pick(s.Rand, []int{1000, 16 << 10, 128 << 10}), // and so the size of fragments
		EnableCompression: compress,
	}
	ws, _, err := dialer.Dial("ws://localhost/ws", nil)
	if err != nil {
		return nil, err
	}
	// A server that goes away says so, which counts as its end of the connection.
	answer := ws.CloseHandler()
	ws.SetCloseHandler(func(code int, text string) error {
		if code == websocket.CloseGoingAway {
			s.wire.ended.Store(true)
		}
		return answer(code, text)
	})
	return ws, s.conn.SetDeadline(time.Now().Add(sessionTimeout))
}

// sayGoodbye makes the close handshake, and hands each message that comes meanwhile to late.
func sayGoodbye(ws *websocket.Conn, late func(io.Reader) error) error {
	err := ws.WriteMessage(websocket.CloseMessage, websocket.FormatCloseMessage(websocket.CloseNormalClosure, ""))
	for err == nil {
		var message io.Reader
		if _, message, err = ws.NextReader(); err == nil {
			err = late(message)
		}
	}
	if websocket.IsCloseError(err, websocket.CloseNormalClosure) {
		return expectEnd(ws.NetConn())
	}
	return err
}

func webSocketEcho(s *session) error {
	compress := s.oneIn(3)
	ws, err := s.upgrade(compress)
	if err != nil {
		return err
	}
	err = s.rounds(func(ping bool) error {
		kind, messages := websocket.BinaryMessage, make([][]byte, 1+scaled(s.Rand, 6))
		if compress || s.oneIn(4) {
			kind = websocket.TextMessage
		}
		for i := range messages {
			if messages[i] = s.message(); kind == websocket.TextMessage {
				messages[i] = s.piece(letters, 256<<10)
			}
		}
		return s.duplex(func() (err error) {
			if ping {
				err = ws.WriteMessage(websocket.PingMessage, []byte("soak"))
			}
			for i := 0; i < len(messages) && err == nil; i++ {
				err = ws.WriteMessage(kind, messages[i])
			}
			return err
		}, func() error {
			for _, want := range messages {
				got, message, err := ws.NextReader()
				if err != nil {
					return err
				} else if got != kind {
					return fmt.Errorf("%w: a message of type %d, not %d", errWrong, got, kind)
				} else if err := s.expectAll(message, want); err != nil {
					return err
				}
			}
			return nil
		})
	})
	if err != nil {
		return err
	}
	return sayGoodbye(ws, func(io.Reader) error { return fmt.Errorf("%w: a message too many", errWrong) })
}

// A remark begins a chat message, and lets any member check the rest, which is a piece of noise.
type remark struct {
	Speaker              uint64
	Number, Offset, Size uint32
}

// chat speaks until it has heard itself out. It must hear each speaker in order and without a gap.
func chat(s *session) error {
	ws, err := s.upgrade(false)
	if err != nil {
		return err
	}
	heard := map[uint64]uint32{}
	hear := func(message io.Reader) error {
		var r remark
		if err := binary.Read(message, binary.BigEndian, &r); err != nil {
			return err
		}
		if last, known := heard[r.Speaker]; known && r.Number != last+1 || r.Offset > largest || r.Size > largest {
			return fmt.Errorf("%w: %+v follows number %d", errWrong, r, last)
		}
		heard[r.Speaker] = r.Number
		return s.expectAll(message, noise[r.Offset:][:r.Size])
	}
	own := remark{Speaker: s.Uint64()}
	heard[own.Speaker] = 0
	err = s.rounds(func(bool) error {
		for range 1 + scaled(s.Rand, 6) {
			own.Number, own.Offset, own.Size = own.Number+1, s.Uint32N(largest), uint32(len(s.piece(noise, 32<<10)))
			head, _ := binary.Append(nil, binary.BigEndian, own)
			if err := ws.WriteMessage(websocket.BinaryMessage, append(head, noise[own.Offset:][:own.Size]...)); err != nil {
				return err
			}
		}
		for heard[own.Speaker] < own.Number {
			_, message, err := ws.NextReader()
			if err == nil {
				err = hear(message)
			}
			if err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return err
	}
	return sayGoodbye(ws, hear)
}

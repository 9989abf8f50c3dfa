package http1

import (
	"bytes"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// A Request is a message for a [Client] to send. It is [engine.Reused]: a write only borrows it.
type Request struct {
	// Method is GET by default, Target is "/", and Host is the address of the peer.
	Method, Target, Host string
	// Header must leave Host, Content-Length and Transfer-Encoding to the client.
	Header web.Header
	// Body is the whole body, unless there is a ContentLength.
	Body []byte
	// ContentLength, unless zero, says that the body follows: as writes of bytes or file regions, and then
	// of an *[End]. It is -1 if the length is not known.
	ContentLength int64
}

// HoldMessage implements [engine.Reused].
func (r *Request) HoldMessage() engine.Held {
	held := *r
	held.Header, held.Body = r.Header.Clone(), bytes.Clone(r.Body)
	return engine.Held{Msg: &held, Size: len(r.Body)}
}

// A Response is the head of a response. It is [engine.Reused]: the one that a handler gets is
// borrowed, and its slices are read-only views of the receive buffer.
type Response struct {
	Status  int
	Version web.Version
	Header  web.Header
	// ContentLength is what the header says, or -1.
	ContentLength int64
	// Close says that the connection ends after this response.
	Close bool

	// Body and Trailer are set by [Do] only.
	Body    []byte
	Trailer web.Header
}

// HoldMessage implements [engine.Reused].
func (r *Response) HoldMessage() engine.Held {
	held := *r
	held.Header, held.Body, held.Trailer = r.Header.Clone(), bytes.Clone(r.Body), r.Trailer.Clone()
	return engine.Held{Msg: &held, Size: len(r.Body)}
}

// An End is the message that ends a body, in either direction. It is [engine.Reused].
type End struct {
	// Trailer can follow only a body whose length was not known.
	Trailer web.Header
}

// HoldMessage implements [engine.Reused].
func (e *End) HoldMessage() engine.Held { return engine.Held{Msg: &End{e.Trailer.Clone()}} }

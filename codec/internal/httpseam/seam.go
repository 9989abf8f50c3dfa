// Package httpseam is where package web meets a server for one version of HTTP, and has the syntax
// that all versions share.
//
// A server fills in a web.Request and calls web.Handler.Serve with a [Stream], through which the
// reply comes. If that is not over when Serve returns, the server feeds the [Exchange] that it got.
// Everything here happens on the channel's loop.
package httpseam

import (
	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// A Head is what precedes a reply's body. Its fields are valid, and say nothing about framing.
type Head struct {
	Status int
	Fields Lines
	// Length is the Content-Length, or -1 for none. Package web holds the body to it.
	Length int64
	// Bodiless says that no body follows, whatever Length is.
	Bodiless bool
	// Dated says that Fields has a Date. Otherwise the server adds one.
	Dated bool
	// Close asks for the connection to end after this reply.
	Close bool
}

// A Stream is the server's side of one request. It borrows all arguments.
//
// A reply is Send; or Start, any writes and End; or Upgrade. Abort can cut it short. After those,
// and after [Exchange.Cancel], only Context is called. A Stream must not call the Exchange from its
// methods, nor reuse the request before the call of Serve or of the Exchange in hand has returned.
//
// The methods may be called from a task of the loop, outside the server's own callbacks. A batch of
// such calls finishes with Flush unless it ends the reply.
type Stream interface {
	// Context returns the server's place in the pipeline.
	Context() *engine.Context

	// WantBody(true) says that the handler is ready for the body or for more of it, which calls for a
	// 100 Continue if that is expected. False asks the server to hold the client back. The body is
	// delivered from the start, without being asked for.
	WantBody(want bool)

	// Interim sends a 1xx reply.
	Interim(status int, fields Lines) error
	// Send sends a whole reply.
	Send(h *Head, body *bufpool.Buf) error
	// Start sends the head of a reply.
	Start(h *Head) error
	// Write sends part of the body, which is not empty, whether or not the stream is writable.
	Write(b *bufpool.Buf) error
	// WriteFile is Write for part of a file.
	WriteFile(region *engine.FileRegion) error
	// Flush has what was written leave by the end of the loop's turn.
	Flush() error
	// Writable reports whether the client is keeping up. If not, [Exchange.Writable] will be called.
	Writable() bool
	// End finishes the reply.
	End(trailer Lines) error
	// Abort ends the reply so that the client can tell that it is incomplete.
	Abort(cause error)
	// Upgrade sends h, unless that is nil, and leaves the connection to the handlers that init adds.
	// It is called for HTTP/1 only.
	Upgrade(h *Head, init engine.Init) error
}

// An Exchange is the handler's side of a request whose reply is still to end. None of its methods
// is called once it has.
type Exchange interface {
	// Body lends the next piece of the request's body, which may be empty. The last brings the trailer.
	Body(piece *bufpool.Buf, last bool, trailer []Field)
	// Writable says that the stream is writable again.
	Writable()
	// InputClosed says that the client has probably left. The reply is still taken.
	InputClosed()
	// Cancel says that no more of the reply will be taken, and no more of the body will come.
	Cancel(cause error)
	// Worker returns what has taken the request off the loop, or nil. It may be kept.
	Worker() Worker
}

// A Worker answers a request off the loop, and may go on after [Exchange.Cancel].
type Worker interface {
	// Running reports whether it has yet to end the reply or, if it is a handler, to return.
	Running() bool
}

// A Yielder is a server that can leave a connection to one for another version.
type Yielder interface {
	// YieldTo has claim shown the input until the first request is complete. If that returns a
	// handler, it takes the server's place and gets all of the input.
	YieldTo(claim func(c *engine.Context, input []byte) engine.Handler)
}

// A Rechunker is a [Stream] that can undo its decoding of a chunked body, just before an Upgrade.
type Rechunker interface {
	// Rechunk frames data, the last that was delivered, so that the undecoded input follows on from it.
	// The trailer counts if the body has ended.
	Rechunk(data []byte, trailer []Field) []byte
}

package http1

import (
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// Do sends a request on a channel that has a [Client], from any goroutine. The future gives the final
// response with its body, which is the caller's to keep; the channel's other handlers do not see it.
// A body of more than limit bytes fails the future and the channel.
//
// Do borrows r, which must have its whole body and must not ask for a tunnel or an upgrade.
func Do(ch *engine.Channel, r *Request, limit int) *engine.Future[*Response] {
	future, settle := engine.NewFuture[*Response](ch.Loop())
	if r.ContentLength != 0 || r.Method == http.MethodConnect || r.Header.Get("Upgrade") != nil {
		settle(nil, errors.New("http1: Do cannot stream a body or switch protocols: write the Request to the channel"))
		return future
	}
	held := r.HoldMessage()
	c := &call{request: held.Msg.(*Request), size: held.Size, limit: limit, settle: settle}
	c.sent.OnDone(func(_ struct{}, err error) {
		if err != nil {
			settle(nil, err)
		}
	})
	if err := ch.WriteWith(context.Background(), c, &c.sent); err != nil {
		settle(nil, err)
	}
	return future
}

// A call is the message that Do writes, and then gathers the response.
type call struct {
	request  *Request
	size     int
	limit    int
	sent     engine.Promise
	response *Response
	settle   func(*Response, error) bool
}

// HoldMessage implements [engine.Reused], only so that the body counts towards the backlog.
func (c *call) HoldMessage() engine.Held { return engine.Held{Msg: c, Size: c.size} }

func (c *call) begin(r *Response) { c.response = r.HoldMessage().Msg.(*Response) }

func (c *call) add(ctx *engine.Context, piece *bufpool.Buf) {
	r := c.response
	if size := len(r.Body) + piece.Len(); max(int64(size), r.ContentLength) > int64(c.limit) {
		err := fmt.Errorf("http1: the response's body: %w", codec.TooLong(c.limit))
		c.settle(nil, err)
		ctx.Abort(err)
		return
	}
	if r.Body == nil && r.ContentLength > 0 {
		r.Body = make([]byte, 0, min(r.ContentLength, 4<<20)) // so far the length is only a claim
	}
	r.Body = append(r.Body, piece.Bytes()...)
}

func (c *call) end(trailer web.Header) {
	c.response.Trailer = trailer.Clone()
	c.settle(c.response, nil)
}

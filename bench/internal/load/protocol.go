package load

import (
	"net"
	"time"
)

// A Protocol wraps the payloads on a TCP connection. Its values must be comparable.
type Protocol interface {
	// Handshake readies a new connection, and leaves nothing of it unread.
	Handshake(conn net.Conn) error
	// Append adds the message that carries payload to request, and the server's answer to reply.
	Append(request, reply, payload []byte) (longerRequest, longerReply []byte)
}

// An exchange is what a connection sends in one go, and all that it gets for that.
type exchange struct{ request, reply []byte }

// encodeExchanges keeps encoding out of the measured time. The exchanges are few enough to stay in the cache.
func (c *checker) encodeExchanges() {
	const most, fewest, budget = 61, 3, 256 << 10
	exchanges := make([]exchange, min(max(budget/(c.spec.Size*c.spec.Depth), fewest), most))
	for i := range exchanges {
		e := &exchanges[i]
		for range c.spec.Depth {
			e.request, e.reply = c.spec.Protocol.Append(e.request, e.reply, c.payload())
		}
	}
	c.exchanges, c.replySize, c.variant = exchanges, len(exchanges[0].reply), 0
}

func (c *checker) nextExchange() exchange {
	switch {
	case c.exchanges == nil:
		payload := c.payload()
		return exchange{payload, payload}
	case c.listening:
		return exchange{reply: c.exchanges[c.variant].reply}
	}
	c.variant = (c.variant + 1) % len(c.exchanges)
	return c.exchanges[c.variant]
}

func (c *checker) handshake(conn net.Conn) error {
	if c.spec.Protocol == nil {
		return nil
	}
	if err := conn.SetDeadline(time.Now().Add(c.spec.Timeout)); err != nil {
		return err
	}
	return c.spec.Protocol.Handshake(conn)
}

// fanOut starts a broadcast whenever every flow has had the last one.
type fanOut struct {
	*checker
	flows   []flow
	end     time.Duration
	started bool
	awaited int
}

func (b *fanOut) sendDue(now time.Duration) (int, time.Duration, error) {
	if b.awaited > 0 || b.started && now >= b.end {
		return 0, 0, nil
	}
	b.started, b.awaited = true, len(b.flows)*b.spec.Depth
	for i, f := range b.flows {
		b.listening = i > 0
		if err := f.send(b.spec.Depth, now); err != nil {
			return 0, 0, err
		}
	}
	return b.awaited, 0, nil
}

func (b *fanOut) completed(_ flow, n int) (int, error) {
	b.awaited -= n
	return 0, nil
}

// Package resp is the Redis protocol, versions 2 and 3, for servers and clients.
//
//	p.AddLast(resp.Server(nil), engine.OnRead(func(c *engine.Context, cmd *resp.Command) error {
//		return resp.Write(c, resp.Simple("PONG"))
//	}))
//
// [Server] passes on each *[Command] and encodes [Value]s. [Client] does the reverse. What they pass
// on is borrowed: it points into the receive buffer, and costs no allocation.
package resp

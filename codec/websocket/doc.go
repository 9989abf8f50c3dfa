// Package websocket is WebSocket (RFC 6455) and its compression (RFC 7692), for servers and clients.
//
//	echo := engine.OnRead(func(c *engine.Context, m *websocket.Message) error { return c.Write(m) })
//	upgrade := websocket.Handler(func(p *engine.Pipeline) { p.AddLast(echo) }, nil)
//	engine.ListenAndServe("tcp", "127.0.0.1:9000", func(p *engine.Pipeline) { p.AddLast(http1.Server(upgrade, nil)) })
//
// Once the handshake has succeeded, the protocol's handler takes the place of HTTP's, and an
// [engine.Init] adds the application's behind it. Those read a *[Message] for each whole message, and
// get the events [Pong] and [Ended]. They write a *Message, a [Ping] or a [Close]; plain bytes go as
// one binary message, and a file as a series of them.
//
// # Closing
//
// Closing the channel sends a close frame and waits a moment for the peer's. CloseWrite sends it too,
// and delivers the peer's messages until its own comes. A shutdown sends [GoingAway] and does not wait.
//
// The peer's close frame is an EOF to the handlers, and so is a frame that breaks the protocol or a
// limit. The close frame that answers either follows the replies to all earlier messages.
package websocket

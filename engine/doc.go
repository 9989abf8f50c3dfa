// Package engine runs network connections on event loops, through pipelines of handlers.
//
// A [Group] is a set of loops. On Linux each [Loop] is a thread that is pinned to a CPU and has an
// io_uring of its own, or an epoll instance where io_uring is not to be had. A [Channel] is a
// connection. It stays on one loop for life, and has a [Pipeline] of handlers: input passes through
// them from first to last, and output from last to first.
//
//	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
//	log.Fatal(engine.ListenAndServe("tcp", "127.0.0.1:9000", func(p *engine.Pipeline) { p.AddLast(echo) }))
//
// # Where a call may be made
//
// [Context] and [Pipeline] belong to the channel's loop and act at once. Use them in a handler's
// callbacks, and in tasks and timers of that loop; builds with the race detector or the tag
// whorldebug check this. Every other type is safe from any goroutine unless it says otherwise.
//
// A callback that blocks holds up every channel of its loop. [Offload] is for work that does.
//
// # Who owns a message
//
// Every call borrows its message, as [io.Writer] borrows its slice. A handler that keeps a buffer
// takes a reference with [bufpool.Buf.Hold]; for a message of any type there is [Hold].
//
// # Failure
//
// An error or a message that reaches the end of a stream's pipeline, a refused write, or a panic in
// a handler resets that one connection and is logged. On a listener or a datagram channel it costs
// only the connection or the datagram in hand.
package engine

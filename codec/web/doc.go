// Package web is HTTP as a handler sees it, whatever the version. Package http1 serves a [Handler].
//
//	hello := func(w *web.Reply, r *web.Request) error { return w.Text(200, "Hello, World!") }
//	engine.ListenAndServe("tcp", "127.0.0.1:9000", func(p *engine.Pipeline) { p.AddLast(http1.Server(hello, nil)) })
//
// # Handlers run on the loop
//
// A handler is called as soon as a request's head has come, and must not block. The request and the
// reply are borrowed, and the reply ends when the handler returns. There are four ways to take longer:
//
//	[Gather]          call a handler once the whole body is there
//	[Request.OnBody]  take the body piece by piece
//	[Reply.Stream]    make a long reply as fast as the client takes it
//	[Offload]         call a handler on a goroutine, where it may block; or [Reply.Detach] by hand
//
// # Errors
//
// A handler that returns an [Error] gets that status. Any other error, or a panic, is logged and
// gets status 500. If part of the reply has left already, the client sees it cut short.
package web

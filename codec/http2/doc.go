// Package http2 serves HTTP/2 (RFC 9113) on the loop, with the handlers of package web.
//
//	p.AddLast(http2.Server(handler, nil))
//
// [Server] speaks HTTP/1.1 too, to the clients that do not ask for HTTP/2. Under TLS they can ask only
// if the tls.Config offers it:
//
//	config.NextProtos = []string{"h2", "http/1.1"}
//	p.AddLast(tlscodec.Server(config, nil), http2.Server(handler, nil))
//
// There is no server push and no priority tree: the streams that have data take turns, a frame each.
package http2

// Package http1 is HTTP/1.1 (RFC 9112) as pipeline handlers: [Server] and [Client].
package http1

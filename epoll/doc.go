// Package epoll is a small poller for Linux event loops.
//
// A [Poller] watches descriptors, each under a 64-bit token of the caller's choice. It waits with
// timeouts finer than a millisecond on any kernel, can be woken from any goroutine, and allocates
// nothing after [New]. A wait that cannot block bypasses the Go scheduler.
package epoll

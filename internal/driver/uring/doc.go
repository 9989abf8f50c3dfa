// Package uring is the driver for io_uring. It is Linux only.
//
// Small messages are where system calls dominate, so they go through the ring: a multishot receive
// for each connection, sends in a batch, and one enter for a whole turn. Bulk data gains nothing
// from that and loses the cache, since the ring reads every socket before the first is handled. So
// a connection that brings bulk data, or is paused, or has ended its input, gets a multishot poll
// instead and is served by package direct, until its messages are small again.
//
// A send never waits in the kernel. If it did, a half-closed peer would wake it over and over, and
// it would end up on a kernel worker thread that competes with the loop.
package uring

// Package netconn gives channels the interfaces of package net, for code that is written against
// those: an RPC library, or a handler that wants to block.
//
// A [Conn] differs from a [net.TCPConn] in two ways. A write returns once its bytes are queued for
// the loop, so a failure shows in a later call. And when the group shuts down, a read that finds
// nothing returns [engine.ErrShutdown]; writing goes on until the connection is closed.
package netconn

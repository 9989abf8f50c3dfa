// Package direct does I/O with non-blocking system calls, on sockets whose readiness someone else
// reports as edges. The epoll driver is little more than this. The io_uring driver uses it where
// the ring has nothing to add: bulk data, transfers, datagrams, accepting and connecting.
// It is Linux only.
package direct

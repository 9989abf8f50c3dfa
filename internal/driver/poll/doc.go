// Package poll is the driver for epoll. Each socket is registered once, edge-triggered, so pausing
// and waiting for room cost no system call. It is Linux only.
package poll

// Package eventfd wakes a thread that is waiting in epoll or io_uring. It is Linux only.
package eventfd

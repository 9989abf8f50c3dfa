//go:build linux

package main

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// An exchange is an HTTP request, and the reply that it must get.
type exchange struct {
	request *http.Request
	status  int
	body    []byte
}

// A route makes an exchange.
type route func(*session) exchange

func (s *session) request(method, path string, body io.Reader) *http.Request {
	request, err := http.NewRequest(method, "http://localhost"+path, body)
	if err != nil {
		panic(err)
	}
	if s.oneIn(4) {
		request.Header.Set("X-Padding", string(s.piece(letters, 4000)))
	}
	return request
}

const greeting = "Hello, World!"

func hello(s *session) exchange {
	switch s.IntN(8) {
	case 0:
		return exchange{s.request(http.MethodHead, "/", nil), http.StatusOK, nil}
	case 1: // a body that the handler ignores
		return exchange{s.request(http.MethodPost, "/", bytes.NewReader(s.piece(noise, 16<<10))), http.StatusOK, []byte(greeting)}
	}
	return exchange{s.request(http.MethodGet, "/", nil), http.StatusOK, []byte(greeting)}
}

func sleep(s *session) exchange {
	return exchange{s.request(http.MethodGet, fmt.Sprint("/sleep?ms=", scaled(s.Rand, 100)), nil), http.StatusOK, []byte(greeting)}
}

func echoBody(s *session) exchange {
	body := s.message()
	request := s.request(http.MethodPost, "/echo", bytes.NewReader(body))
	if len(body) > 0 && s.oneIn(2) {
		request.ContentLength = -1
	}
	return exchange{request, http.StatusOK, body}
}

func fileContent(size int) []byte { return noise[size%1021:][:size] }

func file(s *session) exchange {
	if s.oneIn(20) {
		return exchange{s.request(http.MethodHead, "/files/missing", nil), http.StatusNotFound, nil}
	}
	i, _ := slices.BinarySearch(fileSizes, len(s.message()))
	name, content := strconv.Itoa(fileSizes[i]), fileContent(fileSizes[i])
	if s.oneIn(10) {
		evict(s.run.site.path(name))
	}
	request := s.request(http.MethodGet, "/files/"+name, nil)
	if len(content) == 0 || !s.oneIn(3) && len(content) <= s.run.maxSize {
		return exchange{request, http.StatusOK, content}
	}
	from := s.IntN(len(content))
	size := 1 + s.IntN(min(len(content)-from, s.run.maxSize))
	request.Header.Set("Range", fmt.Sprintf("bytes=%d-%d", from, from+size-1))
	return exchange{request, http.StatusPartialContent, content[from:][:size]}
}

// evict drops a file from the page cache if it can, so that the server has to wait for the disk.
func evict(path string) {
	if f, err := os.Open(path); err == nil {
		defer f.Close()
		_ = unix.Fadvise(int(f.Fd()), 0, 0, unix.FADV_DONTNEED)
	}
}

func (s *session) judge(e exchange, reply *http.Response) error {
	if reply.StatusCode != e.status {
		return fmt.Errorf("%w: %s %s has status %d, not %d", errWrong, e.request.Method, e.request.URL.Path, reply.StatusCode, e.status)
	}
	if err := s.expectAll(reply.Body, e.body); err != nil {
		return fmt.Errorf("%w to %s %s: %w", errUnfinished, e.request.Method, e.request.URL.Path, err)
	}
	return nil
}

// pipelined returns a client of HTTP/1.1, which sends several requests before the first reply.
func pipelined(routes ...route) func(*session) error {
	return func(s *session) error {
		if err := s.open("http/1.1"); err != nil {
			return err
		}
		replies := bufio.NewReader(s.conn)
		return s.rounds(func(last bool) error {
			var requests bytes.Buffer
			exchanges := make([]exchange, 1+scaled(s.Rand, 6))
			for i := range exchanges {
				exchanges[i] = pick(s.Rand, routes)(s)
				// A handler that waits takes a half-close for the client leaving.
				last = last && exchanges[i].request.URL.Path != "/sleep"
				if err := exchanges[i].request.Write(&requests); err != nil {
					return err
				}
			}
			return s.converse(requests.Bytes(), last, replies, func() error {
				for _, e := range exchanges {
					reply, err := http.ReadResponse(replies, e.request)
					if err == nil {
						err = s.judge(e, reply)
					}
					if err != nil {
						return err
					}
				}
				return nil
			})
		})
	}
}

// multiplexed returns a client of HTTP/2, whose streams run side by side.
func multiplexed(routes ...route) func(*session) error {
	return func(s *session) error {
		if err := s.open("h2"); err != nil {
			return err
		}
		transport := http.Transport{
			DialContext:        func(context.Context, string, string) (net.Conn, error) { return s.conn, nil },
			Protocols:          new(http.Protocols),
			HTTP2:              &http.HTTP2Config{MaxReceiveBufferPerStream: pick(s.Rand, []int{16 << 10, 64 << 10, 4 << 20})},
			DisableCompression: true,
		}
		transport.Protocols.SetUnencryptedHTTP2(true) // any TLS is underneath already
		conn, err := transport.NewClientConn(context.Background(), "http", "localhost:80")
		if err != nil {
			return err
		}
		defer conn.Close()
		return s.rounds(func(bool) error {
			var streams sync.WaitGroup
			faults := make([]error, 1+scaled(s.Rand, 8))
			for i := range faults {
				e, abandon, stall := pick(s.Rand, routes)(s), s.oneIn(8), time.Duration(0)
				if s.oneIn(16) {
					stall = upTo(s.Rand, s.run.stall/2)
				}
				streams.Go(func() { faults[i] = s.stream(conn, e, stall, abandon) })
			}
			streams.Wait()
			return errors.Join(faults...)
		})
	}
}

// stream makes one exchange. It leaves the reply unread for a while, and may reset it half way.
func (s *session) stream(conn *http.ClientConn, e exchange, stall time.Duration, abandon bool) error {
	reply, err := conn.RoundTrip(e.request)
	if err != nil {
		if conn.Available() == 0 { // as after a GOAWAY
			s.wire.ended.Store(true)
		}
		return err
	}
	defer reply.Body.Close()
	s.run.wait(stall)
	if abandon {
		return s.expect(reply.Body, e.body[:len(e.body)/2])
	}
	return s.judge(e, reply)
}

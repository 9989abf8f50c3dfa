package http1

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

var (
	errBodyOpen   = errors.New("http1: a request was written before the End of the last one's body")
	errNoBodyOpen = errors.New("http1: part of a body was written, but no request with a ContentLength is open")
	errBodyLength = errors.New("http1: the body is not as long as its request's ContentLength")
)

func (cl *client) OnWrite(c *engine.Context, msg any) (err error) {
	switch m := msg.(type) {
	case *Request:
		err = cl.writeRequest(m, nil)
	case *call:
		if err := cl.writeRequest(m.request, m); err != nil {
			m.settle(nil, err)
		}
		m.request = nil
	case *bufpool.Buf:
		err = cl.writeBody(m, int64(m.Len()))
	case *engine.FileRegion:
		err = cl.writeBody(m, m.Length)
	case *End:
		err = cl.writeEnd(m)
	default:
		return c.Write(msg)
	}
	if err != nil {
		return err
	}
	return cl.flush()
}

func (cl *client) OnWriteFile(c *engine.Context, r *engine.FileRegion) error { return cl.OnWrite(c, r) }

func (cl *client) writeRequest(r *Request, from *call) error {
	if cl.open {
		return errBodyOpen
	}
	method := cmp.Or(r.Method, http.MethodGet)
	head, err := cl.appendHead(cl.batch, method, r)
	if err != nil {
		return err
	}
	length := cmp.Or(r.ContentLength, int64(len(r.Body)))
	if length == 0 && method != http.MethodPost && method != http.MethodPut && method != http.MethodPatch {
		length = -1
	}
	cl.batch, cl.open, cl.unsent = head, r.ContentLength != 0, r.ContentLength
	cl.endHead(length, r.ContentLength < 0)
	cl.bulky = cl.bulky && cl.asked.Len() > 0 || cl.open || len(r.Body) > largestCopy
	cl.asked.Push(question{
		head: method == http.MethodHead, connect: method == http.MethodConnect, call: from,
		upgrade: r.Header.Get("Upgrade") != nil, closes: r.Header.HasToken("Connection", "close"),
	})
	if cl.setTimeout(); len(r.Body) == 0 {
		return nil
	}
	if len(r.Body) <= largestCopy {
		cl.batch = append(cl.batch, r.Body...)
		return nil
	}
	if err := cl.flush(); err != nil {
		return err
	}
	return cl.c.WriteBytes(r.Body)
}

func (cl *client) appendHead(out httpseam.Lines, method string, r *Request) ([]byte, error) {
	target, host := cmp.Or(r.Target, "/"), r.Host
	if host == "" {
		host = cl.defaultHost()
	}
	switch {
	case !httpseam.IsToken(method):
		return nil, fmt.Errorf("http1: %q is not a valid method", method)
	case httpseam.SpanFrom('!', target) < len(target):
		return nil, fmt.Errorf("http1: the target %q has a space or a control character", target)
	case httpseam.Span(&httpseam.HostBytes, host) < len(host):
		return nil, fmt.Errorf("http1: %q is not a valid host", host)
	case r.ContentLength != 0 && len(r.Body) > 0:
		return nil, errors.New("http1: a request has both a Body and a ContentLength")
	}
	out = append(append(append(out, method...), ' '), target...)
	out = append(append(append(out, " HTTP/1.1\r\nHost: "...), host...), "\r\n"...)
	err := addFields(&out, r.Header)
	return out, err
}

func (cl *client) defaultHost() string {
	if cl.host == "" {
		cl.host = "localhost"
		if address, ok := cl.c.Channel().RemoteAddr().(*net.TCPAddr); ok {
			cl.host = (&net.TCPAddr{IP: address.IP, Port: address.Port}).String()
		}
	}
	return cl.host
}

func addFields(out *httpseam.Lines, h web.Header) error {
	for _, f := range h {
		for _, reserved := range [...]string{"Host", "Content-Length", "Transfer-Encoding"} {
			if httpseam.EqualFold(f.Name, reserved) {
				return fmt.Errorf("http1: the header %s is the client's to write: set the Request's Host or ContentLength", reserved)
			}
		}
		if err := httpseam.AddLine(out, f.Name, f.Value); err != nil {
			return err
		}
	}
	return nil
}

func (cl *client) writeBody(piece any, size int64) error {
	switch {
	case !cl.open:
		return errNoBodyOpen
	case size == 0:
		return nil
	case !cl.chunked:
		if cl.unsent -= size; cl.unsent < 0 {
			return errBodyLength
		}
	}
	return cl.writePiece(piece, size)
}

func (cl *client) writeEnd(e *End) error {
	switch {
	case !cl.open:
		return errNoBodyOpen
	case cl.unsent > 0:
		return errBodyLength
	case !cl.chunked && len(e.Trailer) > 0:
		return errors.New("http1: a trailer needs a request whose ContentLength is -1")
	}
	var trailer httpseam.Lines
	if err := addFields(&trailer, e.Trailer); err != nil {
		return err
	}
	cl.endBody(trailer)
	cl.open = false
	cl.watch.progress()
	cl.setTimeout()
	return nil
}

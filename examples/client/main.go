// Client sends the lines of its standard input to a server and prints the lines that come back. It
// answers PING with PONG, and dials again whenever the connection is lost. Once its input has ended,
// it waits for the server to finish and exits.
//
// Lines that were on their way when a connection was lost are not sent again: only a protocol with
// acknowledgements can tell whether they arrived.
package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"log"
	"math/rand/v2"
	"net"
	"os"
	"time"

	"github.com/whorl-engine/whorl/codec/frame"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/examples/internal/serve"
)

const (
	firstDelay   = 100 * time.Millisecond
	longestDelay = 5 * time.Second
)

func main() {
	address := flag.String("addr", "127.0.0.1:9000", "`address` of the server")
	flag.Parse()

	group, err := engine.NewGroup(engine.Config{Loops: 1, Unpinned: true})
	serve.Check(err)
	c := client{group: group, address: *address, out: os.Stdout}
	serve.Check(c.run(context.Background(), os.Stdin))
}

type client struct {
	group   *engine.Group
	address string
	out     io.Writer
}

func (c *client) run(ctx context.Context, in io.Reader) error {
	scanner, lines := bufio.NewScanner(in), make(chan string)
	go func() {
		defer close(lines)
		for scanner.Scan() {
			lines <- scanner.Text()
		}
	}()

	for delay := firstDelay; ; delay = min(2*delay, longestDelay) {
		ch, err := c.group.Dial(ctx, "tcp", c.address, c.setup, &engine.DialConfig{Timeout: longestDelay}).Wait(ctx)
		if _, malformed := errors.AsType[*net.AddrError](err); malformed || ctx.Err() != nil {
			return err
		}
		if err == nil {
			delay = firstDelay
			if err = send(ch, lines); err == nil {
				ch.CloseWrite()
				_, err = ch.Closed().Wait(ctx)
				return errors.Join(scanner.Err(), err)
			}
		}
		log.Printf("%v; dialling again", err)
		time.Sleep(delay/2 + rand.N(delay)) // at random, so that many clients do not return at once
	}
}

// send writes lines until they end, or says why the connection has.
func send(ch *engine.Channel, lines <-chan string) error {
	for {
		select {
		case line, more := <-lines:
			if !more {
				return nil
			}
			if err := ch.Write(line); err != nil { // waits while the server is slow
				return err
			}
		case <-ch.Closed().Done():
			_, cause := ch.Closed().Wait(context.Background())
			return cmp.Or(cause, errors.New("the server closed the connection"))
		}
	}
}

func (c *client) setup(p *engine.Pipeline) {
	// Printing can block, so it is done off the loop. A slow reader of our output slows the server.
	show := engine.Offload(nil, func(_ *engine.Work, line string) error {
		_, err := fmt.Fprintln(c.out, line)
		return err
	})
	p.AddLast(frame.New(frame.Lines{CRLF: true}), frame.Strings(), engine.OnRead(pong), show)
}

func pong(c *engine.Context, line string) error {
	if line != "PING" {
		c.FireRead(line)
	} else if err := c.Write("PONG"); !errors.Is(err, net.ErrClosed) { // our output may have ended
		return err
	}
	return nil
}

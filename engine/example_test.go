package engine_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"time"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// must keeps the examples short.
func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// converse sends a request to a listener, ends its output, and returns all that comes back.
func converse(to *engine.Listener, request string) string {
	conn := must(net.Dial("tcp", to.Addr().String()))
	defer conn.Close()
	must(io.WriteString(conn, request))
	_ = conn.(*net.TCPConn).CloseWrite()
	return string(must(io.ReadAll(conn)))
}

func Example() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(echo) }, nil))

	fmt.Println(converse(listener, "hello"))
	// Output: hello
}

func ExampleGroup_Dial() {
	ctx := context.Background()
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(ctx) }()
	greet := engine.OnOpen(func(c *engine.Context) error { return errors.Join(c.Write("welcome\n"), c.Close()) })
	must(group.Listen("local", "greeter", func(p *engine.Pipeline) { p.AddLast(greet) }, nil))

	show := engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
		_, err := b.WriteTo(os.Stdout)
		return err
	})
	dial := group.Dial(ctx, "local", "greeter", func(p *engine.Pipeline) { p.AddLast(show) }, &engine.DialConfig{Timeout: 5 * time.Second})
	channel := must(dial.Wait(ctx))
	must(channel.Closed().Wait(ctx))
	// Output: welcome
}

func ExampleListenConfig_screen() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	seen := 0
	everyOther := engine.OnRead(func(c *engine.Context, in *engine.Incoming) error {
		if seen++; seen%2 == 1 {
			c.FireRead(in) // one that is not passed on is closed
		}
		return nil
	})
	greet := engine.OnOpen(func(c *engine.Context) error { return c.Write("welcome") })
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(greet) }, &engine.ListenConfig{
		Screen: func(p *engine.Pipeline) { p.AddLast(everyOther) },
	}))

	fmt.Printf("%q %q %q\n", converse(listener, ""), converse(listener, ""), converse(listener, ""))
	// Output: "welcome" "" "welcome"
}

func ExamplePipeline_Replace() {
	echo := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error { return c.Write(b) })
	greeting := engine.OnRead(func(c *engine.Context, b *bufpool.Buf) error {
		b.Discard(1) // the protocol's version
		fmt.Println(c.Pipeline())
		c.Pipeline().Replace("greeting", engine.Named("echo", echo))
		fmt.Println(c.Pipeline())
		c.FireRead(b) // the rest goes to the new handler
		return nil
	})

	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(engine.Named("greeting", greeting)) }, nil))
	fmt.Println(converse(listener, "1hello"))
	// Output:
	// [greeting]
	// [echo]
	// hello
}

func ExampleOnEvent() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) {
		total := 0
		p.AddLast(
			engine.OnRead(func(_ *engine.Context, b *bufpool.Buf) error {
				total += b.Len()
				return nil
			}),
			engine.OnEvent(func(c *engine.Context, _ engine.InputClosed) error {
				return errors.Join(c.Write(fmt.Sprint(total, " bytes")), c.Close())
			}))
	}, nil))

	fmt.Println(converse(listener, "hello"))
	// Output: 5 bytes
}

func ExampleOnError() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	refuse := engine.OnRead(func(*engine.Context, *bufpool.Buf) error { return errors.New("closed on Sundays") })
	explain := engine.OnError(func(c *engine.Context, err error) error {
		return errors.Join(c.Write("sorry: "+err.Error()), c.Close())
	})
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(refuse, explain) }, nil))

	fmt.Println(converse(listener, "hello"))
	// Output: sorry: closed on Sundays
}

func ExampleOffload() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	shout := engine.Offload(engine.NewExecutor(8), func(w *engine.Work, b *bufpool.Buf) error {
		time.Sleep(time.Millisecond) // free to block here
		return w.Write(bytes.ToUpper(b.Bytes()))
	})
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(shout) }, nil))

	fmt.Println(converse(listener, "hello"))
	// Output: HELLO
}

func ExampleRunOffLoop() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	lookUp := func(context.Context) (string, error) { return "the message of the day", nil } // may block
	greet := engine.OnOpen(func(c *engine.Context) error {
		engine.RunOffLoop(c, nil, lookUp, func(message string, err error) error {
			if err != nil {
				return err
			}
			return c.Write(message) // back on the loop
		})
		return nil
	})
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(greet) }, nil))

	fmt.Println(converse(listener, ""))
	// Output: the message of the day
}

func ExampleContext_Schedule() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	later := engine.OnOpen(func(c *engine.Context) error {
		token := c.ReplyLater() // or the end of the input would close the channel first
		c.Schedule(time.Millisecond, func() {
			defer token.Release()
			c.FireError(c.Write("worth the wait"))
		})
		return nil
	})
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(later) }, nil))

	fmt.Println(converse(listener, ""))
	// Output: worth the wait
}

func ExampleLoop_Schedule() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	rang := make(chan string)
	timer := group.Next().Schedule(time.Hour, func() { rang <- "ring" })
	fmt.Println(timer.Ran())
	timer.Reset(time.Millisecond)
	fmt.Println(<-rang)
	fmt.Println(timer.Ran(), timer.Stop())
	// Output:
	// false
	// ring
	// true false
}

func ExampleAll() {
	group := must(engine.NewGroup(engine.Config{Loops: 2}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	var names []*engine.Future[string]
	for _, l := range group.Loops() {
		names = append(names, engine.Submit(l, func() (string, error) { return l.String(), nil }))
	}
	fmt.Println(engine.All(names...).Wait(context.Background()))
	// Output: [whorl-loop-0 whorl-loop-1] <nil>
}

func ExampleLocal() {
	group := must(engine.NewGroup(engine.Config{Loops: 2}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	visits := engine.NewLocal(func(*engine.Loop) *int { return new(int) })
	for range 4 {
		l := group.Next()
		count := engine.Submit(l, func() (int, error) {
			*visits.Get(l)++ // no lock: it is this loop's own
			return *visits.Get(l), nil
		})
		fmt.Println(l, must(count.Wait(context.Background())))
	}
	// Output:
	// whorl-loop-0 1
	// whorl-loop-1 1
	// whorl-loop-0 2
	// whorl-loop-1 2
}

func ExampleAttr() {
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(context.Background()) }()

	var user engine.Attr[string]
	logIn := engine.OnOpen(func(c *engine.Context) error {
		user.Set(c.Channel(), "ada")
		return nil
	})
	greet := engine.OnOpen(func(c *engine.Context) error {
		name, _ := user.Get(c.Channel())
		return c.Write("hello, " + name)
	})
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(logIn, greet) }, nil))

	fmt.Println(converse(listener, ""))
	// Output: hello, ada
}

func ExamplePromise() {
	ctx := context.Background()
	group := must(engine.NewGroup(engine.Config{}))
	defer func() { _ = group.Shutdown(ctx) }()
	discard := engine.OnRead(func(*engine.Context, *bufpool.Buf) error { return nil })
	listener := must(group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(discard) }, nil))
	channel := must(group.Dial(ctx, "tcp", listener.Addr().String(), nil, nil).Wait(ctx))

	var sent engine.Promise
	for _, word := range []string{"one", "two"} {
		sent.Reset()
		_ = channel.WriteWith(ctx, word, &sent) // the promise gets the error too
		_, err := sent.Wait(ctx)
		fmt.Println(word, err)
	}
	// Output:
	// one <nil>
	// two <nil>
}

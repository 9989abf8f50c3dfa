package web_test

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// show serves h on a free port, makes one request and prints the reply.
func show(h web.Handler, method, path, body string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	group, err := engine.NewGroup(engine.Config{Loops: 1})
	check(err)
	defer func() { check(group.Shutdown(context.Background())) }()
	listener, err := group.Listen("tcp", "127.0.0.1:0", func(p *engine.Pipeline) { p.AddLast(http1.Server(h, nil)) }, nil)
	check(err)
	request, err := http.NewRequest(method, "http://"+listener.Addr().String()+path, strings.NewReader(body))
	check(err)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	check(err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	check(err)
	fmt.Println(response.StatusCode, strings.TrimSpace(string(text)))
}

func Example() {
	type user struct{ ID, Name string }
	api := web.Route(web.Routes{
		"PUT /users/{id}": web.Gather(1<<20, func(w *web.Reply, r *web.Request) error {
			var u user
			if err := r.JSON(&u); err != nil {
				return err
			}
			if u.Name == "" {
				return web.Error(422, "a user needs a name")
			}
			u.ID = string(r.Param("id"))
			return w.JSON(200, u)
		}),
	})

	show(api, "PUT", "/users/7", `{"Name": "Ada"}`)
	show(api, "PUT", "/users/7", `{}`)
	// Output:
	// 200 {"ID":"7","Name":"Ada"}
	// 422 a user needs a name
}

func ExampleOffload() {
	count := web.Offload(func(w *web.Reply, r *web.Request) error {
		n, err := io.Copy(io.Discard, r) // blocks, so it could as well be a file or a database
		if err != nil {
			return err
		}
		return w.JSON(200, n)
	})

	show(count, "POST", "/", "twelve bytes")
	// Output: 200 12
}

func ExampleReply_Detach() {
	waiting := make(chan *web.Reply, 1)
	go func() { _ = (<-waiting).Text(200, "news") }()

	show(func(w *web.Reply, _ *web.Request) error {
		w, _ = w.Detach()
		waiting <- w
		return nil
	}, "GET", "/", "")
	// Output: 200 news
}

func ExampleReply_Stream() {
	show(func(w *web.Reply, _ *web.Request) error {
		n := 0
		return w.Stream(func() (more bool, err error) {
			n++
			_, err = fmt.Fprint(w, n, " ")
			return n < 3, err
		})
	}, "GET", "/", "")
	// Output: 200 1 2 3
}

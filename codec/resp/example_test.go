package resp_test

import (
	"fmt"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

func ExampleServer() {
	answer := engine.OnRead(func(c *engine.Context, cmd *resp.Command) error {
		switch string(cmd.Name()) {
		case "PING":
			return resp.Write(c, resp.Simple("PONG"))
		case "HELLO":
			if len(cmd.Args) != 2 || string(cmd.Args[1]) != "3" {
				return resp.Write(c, resp.Error("NOPROTO unsupported protocol version"))
			}
			if err := c.Write(resp.RESP3); err != nil {
				return err
			}
			return resp.Write(c, resp.Map(resp.Simple("proto"), resp.Int(3)))
		}
		return resp.Write(c, resp.Errorf("ERR unknown command '%s'", cmd.Args[0]))
	})
	ch := enginetest.New(nil, resp.Server(nil), answer)
	defer ch.Finish()
	ch.Feed("*1\r\n$4\r\nping\r\n", "HELLO 3\r\n")
	fmt.Printf("%q\n", ch.Written())
	// Output: "+PONG\r\n%1\r\n+proto\r\n:3\r\n"
}

func ExampleClient() {
	ch := enginetest.New(nil, resp.Client(nil),
		engine.OnOpen(func(c *engine.Context) error { return c.Write(resp.NewCommand("MGET", "a", "b")) }),
		engine.OnRead(func(_ *engine.Context, reply *resp.Value) error {
			fmt.Println(reply.Elements())
			return reply.Err()
		}))
	defer ch.Finish()
	ch.Feed("*2\r\n$5\r\napple\r\n$-1\r\n")
	// Output: [apple <nil>]
}

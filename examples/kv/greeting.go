package main

import (
	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
)

// Client libraries open a connection with HELLO or INFO, and some give up if that is refused.

// version is that of the first Redis with HELLO, so that clients expect nothing newer.
const version = "6.0.0"

var (
	info    = resp.Verbatim("txt", "# Server\r\nredis_version:"+version+"\r\n\r\n# Persistence\r\nloading:0\r\n")
	speaks3 engine.Attr[bool]
)

func answerHello(c *engine.Context, args [][]byte) error {
	switch {
	case len(args) == 0:
	case string(args[0]) != "2" && string(args[0]) != "3":
		return resp.Write(c, resp.Error("NOPROTO unsupported protocol version"))
	case len(args) > 1:
		return resp.Write(c, resp.Errorf("ERR Syntax error in HELLO option '%.128s'", args[1]))
	default:
		speaks3.Set(c.Channel(), string(args[0]) == "3")
	}
	protocol := resp.RESP2
	if yes, _ := speaks3.Get(c.Channel()); yes {
		protocol = resp.RESP3
	}
	if err := c.Write(protocol); err != nil {
		return err
	}
	text := resp.BulkString
	return resp.Write(c, resp.Map(text("server"), text("kv"), text("version"), text(version),
		text("proto"), resp.Int(int64(protocol)), text("mode"), text("standalone"), text("role"), text("master")))
}

package frame

import (
	"cmp"
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// dumpLimit is how many bytes of a message are shown.
const dumpLimit = 512

// Log returns a handler that logs all that passes its place in a pipeline, and changes none of it.
// Bytes appear as a hex dump of the first 512, so what a peer sends cannot forge a log line or steer
// a terminal. Other messages appear by their type.
//
// A nil logger stands for [slog.Default]. The handler can serve any number of channels.
func Log(logger *slog.Logger, level slog.Level) engine.Handler { return &tap{logger, level} }

type tap struct {
	logger *slog.Logger
	level  slog.Level
}

func (t *tap) log(c *engine.Context, what string, subject any) {
	logger := cmp.Or(t.logger, slog.Default())
	if ctx := context.Background(); logger.Enabled(ctx, t.level) {
		attrs := append([]slog.Attr{slog.String("channel", c.Channel().String())}, describe(subject)...)
		logger.LogAttrs(ctx, t.level, what, attrs...)
	}
}

func describe(subject any) []slog.Attr {
	switch s := subject.(type) {
	case nil:
		return nil
	case *bufpool.Buf:
		if s == nil {
			return dump("")
		}
		return dump(s.Bytes())
	case []byte:
		return dump(s)
	case string:
		return dump(s)
	case *engine.Datagram:
		return append(describe(s.Buf), slog.String("peer", s.Peer.String()))
	case *engine.FileRegion:
		return []slog.Attr{slog.Int64("file_offset", s.Offset), slog.Int64("bytes", s.Length)}
	case engine.Writability:
		return []slog.Attr{slog.Bool("writable", s.Writable)}
	case error:
		return []slog.Attr{slog.String("error", s.Error())}
	}
	return []slog.Attr{slog.String("type", fmt.Sprintf("%T", subject))}
}

func dump[T string | []byte](p T) []slog.Attr {
	return []slog.Attr{slog.Int("bytes", len(p)), slog.String("dump", hex.Dump([]byte(p[:min(len(p), dumpLimit)])))}
}

func (t *tap) OnOpen(c *engine.Context) error {
	t.log(c, "open", nil)
	return nil
}

func (t *tap) OnRead(c *engine.Context, msg any) error {
	t.log(c, "read", msg)
	c.FireRead(msg)
	return nil
}

func (t *tap) OnEvent(c *engine.Context, event any) error {
	t.log(c, "event", event)
	c.FireEvent(event)
	return nil
}

func (t *tap) OnError(c *engine.Context, err error) error {
	t.log(c, "error", err)
	return err
}

func (t *tap) OnWrite(c *engine.Context, msg any) error {
	t.log(c, "write", msg)
	return c.Write(msg)
}

func (t *tap) OnWriteFile(c *engine.Context, region *engine.FileRegion) error {
	return t.OnWrite(c, region)
}

func (t *tap) OnClose(c *engine.Context, cause error) { t.log(c, "close", cause) }

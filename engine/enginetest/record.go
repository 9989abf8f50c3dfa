package enginetest

import (
	"fmt"
	"log/slog"
	"strings"
	"sync"

	"github.com/whorl-engine/whorl/engine"
)

// Messages returns the messages that have reached the end of the pipeline since the last call.
// They are held copies, as from [engine.Hold], and valid until the test ends.
func (ch *Channel) Messages() []any { return take(&ch.tail.mu, &ch.tail.messages) }

// Strings is [Channel.Messages] with each as text: a buffer's or a slice's bytes, and anything else
// as package fmt prints it.
func (ch *Channel) Strings() (texts []string) {
	for _, msg := range ch.Messages() {
		if p, ok := msg.([]byte); ok {
			msg = string(p)
		}
		texts = append(texts, fmt.Sprint(msg))
	}
	return texts
}

// Events returns the events that have reached the end of the pipeline since the last call. They have
// had their usual effect.
func (ch *Channel) Events() []any { return take(&ch.tail.mu, &ch.tail.events) }

func take(mu *sync.Mutex, list *[]any) (taken []any) {
	mu.Lock()
	defer mu.Unlock()
	taken, *list = *list, nil
	return taken
}

// TailName is the name of the handler by which a test channel records what reaches the end of its
// pipeline. It makes way for handlers that are added behind it.
const TailName = "enginetest"

type tail struct {
	c *engine.Context

	mu       sync.Mutex
	messages []any
	events   []any
	held     []engine.Held
}

// moveToEnd reports whether the tail was not there already.
func (t *tail) moveToEnd(p *engine.Pipeline) bool {
	if t.c != nil && !t.c.Removed() && t.c.Next() == nil {
		return false
	}
	_ = p.Remove(TailName) // it is missing at first, and after the close
	if p.AddLast(engine.Named(TailName, t)) != nil {
		return false
	}
	t.c = p.Get(TailName)
	return true
}

func (t *tail) OnRead(c *engine.Context, msg any) error {
	if t.moveToEnd(c.Pipeline()) || c.Removed() {
		c.FireRead(msg)
	} else {
		t.Message(msg)
	}
	return nil
}

func (t *tail) Message(msg any) {
	held := engine.Hold(msg)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held, t.messages = append(t.held, held), append(t.messages, held.Msg)
}

func (*tail) Event(any) {}

func (t *tail) OnEvent(c *engine.Context, event any) error {
	if !t.moveToEnd(c.Pipeline()) && !c.Removed() {
		t.mu.Lock()
		t.events = append(t.events, event)
		t.mu.Unlock()
	}
	c.FireEvent(event)
	return nil
}

func (t *tail) release() {
	for _, held := range t.held {
		held.Release()
	}
	t.held, t.messages = nil, nil
}

// Log returns all that the engine has logged, a line for each entry and without the time.
func (ch *Channel) Log() string {
	ch.log.mu.Lock()
	defer ch.log.mu.Unlock()
	return ch.log.text.String()
}

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) Write(line []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(line)
}

func (l *logText) handler() slog.Handler {
	return slog.NewTextHandler(l, &slog.HandlerOptions{ReplaceAttr: func(_ []string, a slog.Attr) slog.Attr {
		if a.Key == slog.TimeKey {
			return slog.Attr{}
		}
		return a
	}})
}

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

// A tail records what reaches the end of the pipeline.
type tail struct {
	mu       sync.Mutex
	messages []any
	events   []any
	held     []engine.Held
}

func (t *tail) Message(msg any) {
	held := engine.Hold(msg)
	t.mu.Lock()
	defer t.mu.Unlock()
	t.held, t.messages = append(t.held, held), append(t.messages, held.Msg)
}

func (t *tail) Event(event any) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.events = append(t.events, event)
}

func (t *tail) release() {
	for _, held := range t.held {
		held.Release()
	}
	t.held, t.messages = nil, nil
}

// Log returns all that the engine has logged, a line for each entry and without the time.
func (ch *Channel) Log() string { return ch.log.String() }

type logText struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logText) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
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

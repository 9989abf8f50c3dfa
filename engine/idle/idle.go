// Package idle notices channels on which nothing happens, for heartbeats and timeouts.
//
// [Watch] sends an [Event]. [Timeout], [ReadTimeout] and [WriteTimeout] abort the channel. Each
// returns a handler for one channel. First in the pipeline it counts every byte; after a decoder it
// counts only whole messages, so that a peer cannot stay alive by trickling.
//
// Output is active for as long as the peer keeps taking it, however long ago it was written, so a
// slow download is not idle. Nor is a peer to blame for its silence while our own side is not
// reading, for a pause or for the group's budget, unless it has also stopped taking a backlog of output.
//
// Nothing here comes early. A busy channel costs a flag for each message and eight looks for each
// limit, so the end of its activity is noticed up to an eighth of the limit late. Output that halts,
// moves and halts again may be noticed up to one limit late. Files still go by sendfile.
package idle

import (
	"fmt"
	"os"
	"time"

	"github.com/whorl-engine/whorl/engine"
)

// A Kind says which activity is missing.
type Kind uint8

// The kinds of idleness.
const (
	Read  Kind = 1 << iota // nothing has come in
	Write                  // nothing has gone out
	stall                  // output waits, and none of it has gone out

	Both = Read | Write // nothing has come in or gone out
)

// String describes what is missing.
func (k Kind) String() string {
	switch k {
	case Read:
		return "no input"
	case Write:
		return "no output"
	case Both:
		return "no input or output"
	case stall:
		return "the peer took no output"
	}
	return fmt.Sprintf("idle.Kind(%d)", uint8(k))
}

// An Event says that a channel has been idle for Count limits in a row.
type Event struct {
	Kind  Kind
	Count int
}

// ErrTimeout is what the cause of a channel that timed out wraps. It wraps [os.ErrDeadlineExceeded].
var ErrTimeout = fmt.Errorf("idle: %w", os.ErrDeadlineExceeded)

// Watch returns a handler that sends an [Event] to the handlers after it each time that the channel
// has been idle for limit. Like the timeouts, it panics unless limit is positive.
func Watch(kind Kind, limit time.Duration) engine.Handler {
	if kind != Read && kind != Write && kind != Both {
		panic(fmt.Sprintf("idle: the kind must be Read, Write or Both, not %d", uint8(kind)))
	}
	return newWatcher(kind, limit, false)
}

// Timeout returns a handler that aborts a channel with no input or output for limit. For a clean
// close instead, use [Watch] and close at the event.
func Timeout(limit time.Duration) engine.Handler { return newWatcher(Both, limit, true) }

// ReadTimeout returns a handler that aborts a channel with no input for limit. It suits protocols
// with heartbeats. Where a peer may be silent during a download, use [Timeout].
func ReadTimeout(limit time.Duration) engine.Handler { return newWatcher(Read, limit, true) }

// WriteTimeout returns a handler that aborts a channel that has had output queued for limit, none
// of which the peer has taken. A channel with nothing to send is left alone.
func WriteTimeout(limit time.Duration) engine.Handler { return newWatcher(stall, limit, true) }

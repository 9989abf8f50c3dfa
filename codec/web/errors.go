package web

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/http"
)

var (
	// ErrEnded is returned by a use of a reply that has ended or been detached.
	ErrEnded = errors.New("web: the reply has ended")
	// ErrClientLeft says that the connection closed before the reply had ended. It wraps [net.ErrClosed].
	ErrClientLeft = fmt.Errorf("web: the client has left: %w", net.ErrClosed)

	errStarted     = errors.New("web: the reply's head has been sent already")
	errNotGathered = errors.New("web: a handler on the loop cannot wait for the body: use Gather, Offload or OnBody")
)

// A StatusError is a failure that the client is told of.
type StatusError struct {
	Status int
	// Message is the text of the reply. The default is the status's name.
	Message string
}

// Error returns a *[StatusError], for a handler to return.
func Error(status int, message string) error { return &StatusError{status, message} }

func (e *StatusError) Error() string { return fmt.Sprintf("HTTP %d: %s", e.Status, e.text()) }

func (e *StatusError) text() string { return cmp.Or(e.Message, http.StatusText(e.Status)) }

// clientLeft marks a failure of the connection, which is no fault of the handler's.
func clientLeft(cause error) error {
	if cause == nil || errors.Is(cause, ErrClientLeft) {
		return cmp.Or(cause, ErrClientLeft)
	}
	return fmt.Errorf("%w: %w", ErrClientLeft, cause)
}

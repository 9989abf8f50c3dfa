package engine

import "sync/atomic"

// An Attr is a typed key for a value that goes with a channel, such as the user who has logged in.
// Declare one as a variable, and use it through its address. It is safe from any goroutine.
type Attr[T any] struct {
	_ byte // values of size zero may share an address
}

// Get returns the channel's value, and whether it has one.
func (a *Attr[T]) Get(ch *Channel) (value T, ok bool) {
	if s := ch.shared.Load(); s != nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		var stored any
		stored, ok = s.attrs[a]
		value, _ = stored.(T) // a nil interface is stored as no type at all
	}
	return value, ok
}

// Set gives the channel a value, which stays after it has closed.
func (a *Attr[T]) Set(ch *Channel, value T) {
	s := ch.sharedState()
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.attrs == nil {
		s.attrs = map[any]any{}
	}
	s.attrs[a] = value
}

// A Local is a value of which each loop has its own, and so needs no lock: a compressor, say.
// Declare one for each purpose, not for each channel, since a loop never forgets it.
type Local[T any] struct {
	index  int
	create func(*Loop) T
}

var localCount atomic.Int64

// NewLocal returns a Local whose value create makes, on each loop that asks for it.
func NewLocal[T any](create func(*Loop) T) *Local[T] {
	return &Local[T]{index: int(localCount.Add(1) - 1), create: create}
}

// Get returns l's value. Call it on l only.
func (v *Local[T]) Get(l *Loop) T {
	l.check()
	if missing := v.index + 1 - len(l.locals); missing > 0 {
		l.locals = append(l.locals, make([]any, missing)...)
	}
	if l.locals[v.index] == nil {
		value := v.create(l)
		l.locals[v.index] = &value
	}
	return *l.locals[v.index].(*T)
}

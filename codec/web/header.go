package web

import (
	"iter"
	"slices"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

// A Field is a name, in the case in which it was sent, and a value without the spaces around it.
type Field = struct{ Name, Value []byte }

// A Header is a list of fields, in the order in which they were sent. Its methods take names in any
// case. In a message that was received, the bytes are read-only and borrowed with the message.
type Header []Field

// Get returns the first value with the name, or nil if there is none.
func (h Header) Get(name string) []byte {
	for i := range h {
		if httpseam.EqualFold(h[i].Name, name) {
			return h[i].Value
		}
	}
	return nil
}

// Values yields each value with the name.
func (h Header) Values(name string) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i := range h {
			if httpseam.EqualFold(h[i].Name, name) && !yield(h[i].Value) {
				return
			}
		}
	}
}

// HasToken reports whether the comma-separated lists with the name have the token, in any case.
func (h Header) HasToken(name, token string) bool {
	for list := range h.Values(name) {
		if httpseam.HasElement(list, token) {
			return true
		}
	}
	return false
}

// Add adds a field. It is checked when it is sent.
func (h *Header) Add(name, value string) { *h = append(*h, Field{[]byte(name), []byte(value)}) }

// Clone returns a copy that shares no memory with h.
func (h Header) Clone() Header {
	clone, memory := slices.Clone(h), make(arena, 0, h.size())
	memory.keepHeader(clone)
	return clone
}

func (h Header) size() (n int) {
	for i := range h {
		n += len(h[i].Name) + len(h[i].Value)
	}
	return n
}

// An arena is memory to which views are moved, so that they outlive the receive buffer.
type arena []byte

func (a *arena) keep(view *[]byte) {
	if *view != nil {
		start := len(*a)
		*a = append(*a, *view...)
		*view = (*a)[start:len(*a):len(*a)]
	}
}

func (a *arena) keepHeader(h Header) {
	for i := range h {
		a.keep(&h[i].Name)
		a.keep(&h[i].Value)
	}
}

package httpseam

import (
	"bytes"
	"fmt"
	"iter"
	"net/http"
	"time"
)

// Lines are valid fields as HTTP/1.1 spells them: "Name: value\r\n" for each.
type Lines []byte

// AddLine adds a field to l, if it is valid.
func AddLine[T Text](l *Lines, name, value T) error {
	if !IsToken(name) {
		return fmt.Errorf("web: %q is not a valid header name", string(name))
	}
	if !IsValue(value) {
		return fmt.Errorf("web: the value of the header %s has a control character", string(name))
	}
	*l = append(append(append(append(*l, name...), ": "...), TrimSpace(value)...), "\r\n"...)
	return nil
}

// All yields each name, in the case in which it was added, and its value.
func (l Lines) All() iter.Seq2[[]byte, []byte] {
	return func(yield func(name, value []byte) bool) {
		for line := range bytes.Lines(l) {
			colon := bytes.IndexByte(line, ':')
			if !yield(line[:colon], line[colon+len(": "):len(line)-len("\r\n")]) {
				return
			}
		}
	}
}

// Delete removes the fields that have the name.
func (l *Lines) Delete(name string) {
	kept := (*l)[:0]
	for line := range bytes.Lines(*l) {
		if n := len(name); len(line) <= n || line[n] != ':' || !EqualFold(line[:n], name) {
			kept = append(kept, line...)
		}
	}
	*l = kept
}

// A Date makes the value of the Date field, once a second. The zero value is ready.
type Date struct {
	text  [len(http.TimeFormat)]byte
	until time.Time
}

// At returns the value when the loop's time is now. That tells only when to look at the wall clock,
// since it does not follow that clock's corrections.
func (d *Date) At(now time.Time) []byte {
	if left := d.until.Sub(now); left <= 0 || left > time.Second {
		wall := time.Now().UTC()
		wall.AppendFormat(d.text[:0], http.TimeFormat)
		d.until = now.Add(time.Second - time.Duration(wall.Nanosecond()))
	}
	return d.text[:]
}

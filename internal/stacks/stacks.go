// Package stacks finds goroutines by their pprof labels. It reads the goroutine profile, which unlike
// a dump of all stacks does not stop the world while it is taken.
package stacks

import (
	"fmt"
	"reflect"
	"runtime"
	"runtime/pprof"
	"slices"
	"strings"
)

// A Frame is a call in progress.
type Frame struct {
	Function string
	Line     string // as file:number
}

// standardRoot is what the standard library's file names start with; nothing, under -trimpath.
var standardRoot = func() string {
	file, _ := runtime.FuncForPC(reflect.ValueOf(strings.Cut).Pointer()).FileLine(reflect.ValueOf(strings.Cut).Pointer())
	root, _, _ := strings.Cut(file, "strings/strings.go")
	return root
}()

// Standard reports whether the frame is in the standard library.
func (f Frame) Standard() bool {
	file, ok := strings.CutPrefix(f.Line, standardRoot)
	top, _, _ := strings.Cut(file, "/")
	return ok && !strings.Contains(top, ".") && !strings.HasPrefix(f.Function, "main.")
}

// A Stack is a goroutine's calls, from the innermost.
type Stack []Frame

func (s Stack) String() string {
	var text strings.Builder
	for _, f := range s {
		fmt.Fprintf(&text, "%s\n\t%s\n", f.Function, f.Line)
	}
	return text.String()
}

// Labelled returns the distinct stacks of the goroutines that have all the labels, which are given
// as keys and values in turn.
func Labelled(labels ...string) []Stack {
	var profile strings.Builder
	_ = pprof.Lookup("goroutine").WriteTo(&profile, 1) // a Builder takes everything
	var found []Stack
	for record := range strings.SplitSeq(profile.String(), "\n\n") {
		matches := true
		for label := range slices.Chunk(labels, 2) {
			matches = matches && strings.Contains(record, fmt.Sprintf("%q:%q", label[0], label[1]))
		}
		if matches {
			found = append(found, parse(record))
		}
	}
	return found
}

// parse reads lines of the form "#", address, function+offset and file:line, with tabs between.
func parse(record string) (stack Stack) {
	for line := range strings.Lines(record) {
		fields := strings.FieldsFunc(line, func(r rune) bool { return r == '\t' || r == '\n' })
		if len(fields) == 4 && fields[0] == "#" {
			function, _, _ := strings.Cut(fields[2], "+0x")
			stack = append(stack, Frame{function, fields[3]})
		}
	}
	return stack
}

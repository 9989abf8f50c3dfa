// Package flame draws the samples that perf recorded as a flame graph: one SVG file that needs no script or network.
package flame

import (
	"fmt"
	"hash/crc32"
	"html"
	"io"
	"maps"
	"path"
	"slices"
	"strings"
)

// A Frame is a function in one call path, with everything that it called.
type Frame struct {
	samples int
	kernel  bool
	callees map[string]*Frame
}

// Parse reads the output of perf script -F comm,ip,sym. The frames below the root are the threads' names.
func Parse(script string) *Frame {
	root := new(Frame)
	for sample := range strings.SplitSeq(script, "\n\n") {
		lines := strings.Split(strings.TrimSpace(sample), "\n")
		if lines[0] == "" {
			continue
		}
		root.samples++
		frame := root.enter(strings.TrimSpace(lines[0]))
		for _, line := range slices.Backward(lines[1:]) {
			address, symbol, _ := strings.Cut(strings.TrimSpace(line), " ")
			frame = frame.enter(symbol)
			frame.kernel = len(address) == 16 && strings.HasPrefix(address, "ff")
		}
	}
	return root
}

func (f *Frame) enter(name string) *Frame {
	if f.callees == nil {
		f.callees = map[string]*Frame{}
	}
	if f.callees[name] == nil {
		f.callees[name] = new(Frame)
	}
	f.callees[name].samples++
	return f.callees[name]
}

// Samples returns how many samples had f on their stack.
func (f *Frame) Samples() int { return f.samples }

// Sizes in pixels.
const (
	width      = 1400.0
	rowHeight  = 16
	charWidth  = 6.7
	narrowest  = 0.5
	headerRows = 2
)

// WriteSVG draws the graph with the root at the top. Pointing at a frame shows its full name and share.
func (f *Frame) WriteSVG(w io.Writer, title string) {
	g := graph{total: f.samples}
	g.draw("all", f, 0, headerRows)
	fmt.Fprintf(w, `<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 %g %d" font-family="monospace" font-size="11">
<rect width="100%%" height="100%%" fill="white"/>
<text x="4" y="20" font-size="14">%s. Orange is the kernel; blue is the program.</text>
%s</svg>
`, width, (g.deepest+1)*rowHeight, html.EscapeString(title), g.body.String())
}

type graph struct {
	total, deepest int
	body           strings.Builder
}

// draw adds a frame and its callees. before is the number of samples to its left.
func (g *graph) draw(name string, f *Frame, before, row int) {
	scale := width / float64(g.total)
	x, w := float64(before)*scale, float64(f.samples)*scale
	if w < narrowest {
		return
	}
	g.deepest = max(g.deepest, row)
	shade := crc32.ChecksumIEEE([]byte(name)) % 40
	red, green, blue := 140+shade, 180+shade, uint32(240)
	if f.kernel {
		red, green, blue = 250, 165+shade, 90+shade
	}
	label := []rune(path.Base(name))
	label = label[:min(len(label), int(max(w-4, 0)/charWidth))]
	fmt.Fprintf(&g.body, `<g><title>%s: %d samples, %.1f%%</title><rect x="%.1f" y="%d" width="%.1f" height="%d" fill="#%02x%02x%02x" stroke="white" stroke-width="0.5"/><text x="%.1f" y="%d">%s</text></g>`+"\n",
		html.EscapeString(name), f.samples, 100*w/width, x, row*rowHeight, w, rowHeight, red, green, blue, x+2, row*rowHeight+12, html.EscapeString(string(label)))
	for _, callee := range slices.Sorted(maps.Keys(f.callees)) {
		g.draw(callee, f.callees[callee], before, row+1)
		before += f.callees[callee].samples
	}
}

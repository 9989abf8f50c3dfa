package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/chart"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// The generated part of the page lies between these.
const (
	beginMark = "<!-- begin results: written by go -C bench run . report -->\n"
	endMark   = "<!-- end results -->\n"
)

// writeReport rewrites the results of a Markdown page, and its charts, from a result file.
func writeReport(_ context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error {
	page := flags.String("page", "../docs/performance.md", "the Markdown `file` to rewrite; charts go in a directory of the same name")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 1 {
		return errors.New("report takes one result file")
	}
	file, err := result.Read(cmp.Or(flags.Arg(0), filepath.Join("out", latest+".json")))
	if err != nil {
		return err
	}
	text, err := os.ReadFile(*page)
	if err != nil {
		return err
	}
	head, rest, _ := strings.Cut(string(text), beginMark)
	_, tail, found := strings.Cut(rest, endMark)
	if !found {
		return fmt.Errorf("%s lacks the lines %q and %q", *page, beginMark, endMark)
	}
	dir := strings.TrimSuffix(*page, filepath.Ext(*page))
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	charts, err := writeCharts(file, dir+"/")
	if err != nil {
		return err
	}
	out := bytes.NewBufferString(head + beginMark)
	writeMarkdown(out, file, filepath.Base(dir), charts)
	out.WriteString(endMark + tail)
	fmt.Fprintf(stdout, "rewrote %s and %d charts in %s\n", *page, len(charts), dir)
	return os.WriteFile(*page, out.Bytes(), 0o644)
}

func writeMarkdown(w io.Writer, file *result.File, chartDir string, charts []string) {
	fmt.Fprintf(w, "\n`%s`, on %s.\n%s.\nPeers: %s.\n\n", file.Command, file.Time.Format(time.DateOnly), file.Host(), versions(file))
	file.Summary().WriteMarkdown(w)
	fmt.Fprintf(w, "\n%s\n", result.Legend)
	for _, name := range charts {
		fmt.Fprintf(w, "\n![Chart: %s](%s/%[1]s.svg)\n", name, chartDir)
	}
	for _, r := range file.Rows {
		fmt.Fprintf(w, "\n<details><summary>%s</summary>\n\n", r.Title())
		r.Table().WriteMarkdown(w)
		for _, note := range r.Notes() {
			first, _, _ := strings.Cut(note, "\n") // A failed server's output stays in the result file.
			fmt.Fprintf(w, "\n%s\n", first)
		}
		fmt.Fprint(w, "\n</details>\n")
	}
	fmt.Fprintln(w)
}

func versions(file *result.File) string {
	found := map[string]bool{}
	for _, r := range file.Rows {
		for _, c := range r.Contenders {
			if c.Version != "" {
				found[c.Name+" "+c.Version] = true
			}
		}
	}
	return strings.Join(append(slices.Sorted(maps.Keys(found)), "the standard library"), ", ")
}

var ratePart = regexp.MustCompile(`/(rate|load)=\d+`)

// writeCharts draws the ratios, and a latency curve for each row that ran at several rates. Each goes to
// prefix+NAME.svg, and the names are returned.
func writeCharts(file *result.File, prefix string) (written []string, err error) {
	write := func(name string, svg []byte, drawErr error) {
		if drawErr == nil && svg != nil {
			drawErr, written = os.WriteFile(prefix+name+".svg", svg, 0o644), append(written, name)
		}
		err = errors.Join(err, drawErr)
	}
	var single []*result.Row
	curves := map[string][]*result.Row{}
	for _, r := range file.Rows {
		if name := ratePart.ReplaceAllString(r.Name, ""); name != r.Name {
			curves[name] = append(curves[name], r)
		} else {
			single = append(single, r)
		}
	}
	svg, drawErr := chart.Ratios(single)
	write("ratios", svg, drawErr)
	for _, name := range slices.Sorted(maps.Keys(curves)) {
		svg, drawErr := chart.Latency("Row "+name+" against offered load", curves[name])
		write(strings.NewReplacer("/", "-", "=", "-").Replace(name)+"-by-rate", svg, drawErr)
	}
	return written, err
}

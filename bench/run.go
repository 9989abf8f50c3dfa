package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/result"
)

const latest = "latest"

func defaultOptions() *options {
	return &options{rounds: 12, warmUp: 75 * time.Millisecond, window: 200 * time.Millisecond}
}

// runRows is the default command.
func runRows(ctx context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error {
	o := defaultOptions()
	name := flags.String("name", latest, "`name` of the result files in the output directory")
	if err := o.parse(flags, args); err != nil {
		return err
	}
	matches, err := o.plan(rows)
	if err != nil {
		return err
	}
	file, err := o.run(ctx, matches, stdout, flags.Output())
	if file == nil || len(file.Rows) == 0 {
		return err
	}
	fmt.Fprintln(stdout)
	file.Summary().WriteText(stdout)
	base := filepath.Join(o.out, *name)
	fmt.Fprintf(stdout, "%s\nSaved as %s.json, as %[2]s.txt for benchstat, and as charts beside them.\n", result.Legend, base)
	return errors.Join(err, save(file, base))
}

// run plays the matches. It returns what was measured even if a row failed.
func (o *options) run(ctx context.Context, matches []match, stdout, stderr io.Writer) (*result.File, error) {
	h, err := newHarness(ctx, o, stdout)
	if err != nil {
		return nil, err
	}
	file, err := h.playAll(ctx, matches, stderr)
	if err != nil {
		return file, err
	}
	var failed []string
	for _, r := range file.Rows {
		if r.Failed() {
			failed = append(failed, r.Name)
		}
	}
	if len(failed) > 0 {
		err = errors.New("failed: " + strings.Join(failed, ", "))
	}
	return file, err
}

func save(file *result.File, base string) error {
	var benchmarks bytes.Buffer
	file.WriteBenchmarks(&benchmarks)
	if err := errors.Join(file.Write(base+".json"), os.WriteFile(base+".txt", benchmarks.Bytes(), 0o644)); err != nil {
		return err
	}
	_, err := writeCharts(file, base+"-")
	return err
}

func compareFiles(_ context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error {
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() != 2 {
		return errors.New("compare takes two result files, such as out/before.json out/latest.json")
	}
	before, err1 := result.Read(flags.Arg(0))
	after, err2 := result.Read(flags.Arg(1))
	if err := errors.Join(err1, err2); err != nil {
		return err
	}
	table := result.Compare(before, after)
	if len(table) == 1 {
		return errors.New("the files have no row in common with the same backend and peer")
	}
	fmt.Fprintf(stdout, "before: %s\nafter:  %s\n\n", before.Host(), after.Host())
	table.WriteText(stdout)
	fmt.Fprintln(stdout, "A positive change is an improvement; ~ means that it is within the noise (Mann-Whitney U test on the per-round ratios).")
	return nil
}

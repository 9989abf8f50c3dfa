// Command bench measures Whorl's example servers beside their peers, on Linux. docs/performance.md has the method.
//
//	go -C bench run . [flags]                 run rows and print the table
//	go -C bench run . compare OLD NEW         compare two result files
//	go -C bench run . report [FILE]           rewrite the results in docs/performance.md
//	go -C bench run . profile -row ROW        profile one server under one row's load
//	go -C bench run . selfcheck               check that the harness can be believed on this host
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"maps"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
)

// A command defines its flags on flags, and parses args with them.
type command func(ctx context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error

var commands = map[string]command{
	"run":       runRows,
	"compare":   compareFiles,
	"report":    writeReport,
	"profile":   profileRow,
	"selfcheck": selfCheck,
}

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	err := dispatch(ctx, os.Args[1:], os.Stdout, os.Stderr)
	stop()
	if err != nil && !errors.Is(err, flag.ErrHelp) {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func dispatch(ctx context.Context, args []string, stdout, stderr io.Writer) error {
	name, valid := "run", slices.Sorted(maps.Keys(commands))
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		name, args = args[0], args[1:]
	}
	if err := checkNames("command", []string{name}, valid); err != nil {
		return err
	}
	flags := flag.NewFlagSet(name, flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Usage = func() {
		fmt.Fprintf(stderr, "Usage: go -C bench run . [%s] [flags]\nFlags of %s:\n", strings.Join(valid, "|"), name)
		flags.PrintDefaults()
	}
	return commands[name](ctx, flags, args, stdout)
}

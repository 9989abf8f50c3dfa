package main

import (
	"errors"
	"flag"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/whorl-engine/whorl/bench/internal/proc"
	"github.com/whorl-engine/whorl/bench/internal/result"
)

// options are the flags of the commands that start servers.
type options struct {
	rows, peers, backends       names
	sizes, conns, depths, rates numbers
	rounds                      int
	warmUp, window              time.Duration
	quick, scale, epollClient   bool
	serverCPUs, clientCPUs      proc.CPUs
	out                         string
}

// parse reads args into o, whose values are the defaults, and settles the CPUs. flags may hold a command's own flags.
func (o *options) parse(flags *flag.FlagSet, args []string) error {
	flags.Var(&o.rows, "rows", "`names` of the rows to run: "+strings.Join(rowNames(rows), ", "))
	flags.Var(&o.peers, "peers", "`names` of the peers to run: "+strings.Join(peerNames(rows), ", "))
	flags.Var(&o.backends, "backends", "`names` of our backends to run: "+strings.Join(backends, ", "))
	flags.Var(&o.sizes, "sizes", "request `sizes` in place of each row's own, such as 1,4KiB,16MiB")
	flags.Var(&o.conns, "conns", "connection `counts` in place of each row's own")
	flags.Var(&o.depths, "depths", "`counts` of datagrams in flight on each UDP socket")
	flags.Var(&o.rates, "rates", "fixed `rates` in requests a second, such as 50k,100k; rows are then compared by p99")
	flags.IntVar(&o.rounds, "rounds", o.rounds, "turns for each contender")
	flags.DurationVar(&o.warmUp, "warmup", o.warmUp, "load before each turn is measured")
	flags.DurationVar(&o.window, "window", o.window, "measured load in each turn")
	flags.BoolVar(&o.quick, "quick", false, "short turns, and only the contenders that decide each target")
	flags.BoolVar(&o.scale, "scale", false, "run each row on 1, 2, 4 and so on of the server's CPUs, which default to half the cores")
	flags.BoolVar(&o.epollClient, "epoll-client", false, "keep the load generator off io_uring, as a cross-check")
	flags.Var(&o.serverCPUs, "server-cpus", "`CPUs` for the servers, such as 2 or 0-3")
	flags.Var(&o.clientCPUs, "client-cpus", "`CPUs` for the load generator, which runs a thread on each")
	flags.StringVar(&o.out, "out", "out", "`directory` for programs, results and profiles")
	if err := flags.Parse(args); err != nil {
		return err
	}
	if flags.NArg() > 0 {
		return fmt.Errorf("unexpected argument %q", flags.Arg(0))
	}
	if o.quick {
		o.rounds, o.warmUp, o.window = result.MinRounds, 25*time.Millisecond, 80*time.Millisecond
		// Flags that were given outrank these.
		if err := flags.Parse(args); err != nil {
			return err
		}
	}
	allowed, err := proc.Allowed()
	if err != nil {
		return err
	}
	return o.chooseCPUs(allowed)
}

func (o *options) check() error {
	switch {
	case o.rounds < 1:
		return errors.New("-rounds must be at least 1")
	case o.window <= 0:
		return errors.New("-window must be positive")
	case o.warmUp < 0:
		return errors.New("-warmup must not be negative")
	}
	return nil
}

// names is a flag that takes a list with commas.
type names []string

func (n names) String() string { return strings.Join(n, ",") }

func (n *names) Set(list string) error {
	*n = strings.Split(list, ",")
	return nil
}

// numbers is a flag that takes a list of positive numbers, each with an optional k, M, KiB or MiB.
type numbers []int

func (n numbers) String() string { return strings.Trim(fmt.Sprint([]int(n)), "[]") }

func (n *numbers) Set(list string) error {
	scales := map[string]int{"": 1, "k": 1e3, "M": 1e6, "KiB": 1 << 10, "MiB": 1 << 20}
	*n = nil
	for text := range strings.SplitSeq(list, ",") {
		suffix := strings.TrimLeft(text, "0123456789")
		v, err := strconv.ParseInt(strings.TrimSuffix(text, suffix), 10, 32)
		if err != nil || v == 0 || scales[suffix] == 0 {
			return fmt.Errorf("%q is not a positive number with an optional k, M, KiB or MiB", text)
		}
		*n = append(*n, int(v)*scales[suffix])
	}
	return nil
}

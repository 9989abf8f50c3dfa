package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"slices"

	"github.com/whorl-engine/whorl/bench/internal/result"
)

// selfCheck runs one server three times over: twice as it is, and once wasting 15% more CPU. An honest interval
// misses 1 for the first pair in up to one run of twenty, so a single failure calls for a second run.
func selfCheck(ctx context.Context, flags *flag.FlagSet, args []string, stdout io.Writer) error {
	o := defaultOptions()
	o.rows, o.rounds = names{"echo"}, 20
	name := serverFlag(flags)
	if err := o.parse(flags, args); err != nil {
		return err
	}
	m, err := o.planOne(*name)
	if err != nil {
		return err
	}
	server := m.contenders[0]
	if server.program == "" || m.metric != result.CPU {
		return errors.New("the self-check needs a Go server, in a row that is compared by CPU time")
	}
	twin, slowed := server, server
	twin.name += "-again"
	slowed.name, slowed.hook = server.name+"-slowed", "slow"
	server.role, twin.role, slowed.role = result.Ours, result.Peer, result.Peer
	m.contenders = of(server, twin, slowed)

	file, err := o.run(ctx, []match{m}, stdout, flags.Output())
	if err != nil {
		return err
	}
	r := file.Rows[0]
	same, slower := r.Ratio(r.Contenders[0], r.Contenders[1]), r.Ratio(r.Contenders[0], r.Contenders[2])
	fmt.Fprintf(stdout, "\nagainst itself:       %v\nagainst 15%% more CPU: %v\n", same, slower)
	switch {
	case same.N < result.MinRounds:
		return fmt.Errorf("an interval takes at least %d rounds", result.MinRounds)
	case !same.Contains(1):
		return errors.New("a server differed from itself")
	case slower.Lo <= 1:
		return errors.New("the slowdown was lost in the noise; try more rounds or a quieter host")
	}
	fmt.Fprintln(stdout, "passed")
	return nil
}

func serverFlag(flags *flag.FlagSet) *string {
	return flags.String("server", "", "`name` of the contender, as in the row's table (default: the first that can run)")
}

// planOne plans a single row with a single contender: the named one, or the first that can run.
func (o *options) planOne(name string) (match, error) {
	matches, err := o.plan(rows)
	if err != nil {
		return match{}, err
	}
	var valid []string
	if len(matches) > 1 {
		for _, m := range matches {
			valid = append(valid, m.name)
		}
		return match{}, fmt.Errorf("choose one row or case, from %v", names(valid))
	}
	m := matches[0]
	for _, c := range m.contenders {
		valid = append(valid, c.name)
	}
	i := slices.IndexFunc(m.contenders, func(c contender) bool { return c.name == name || name == "" && c.unavailable() == "" })
	if i < 0 {
		return match{}, checkNames("server", []string{name}, valid)
	}
	m.contenders = m.contenders[i : i+1]
	if why := m.contenders[0].unavailable(); why != "" {
		return match{}, fmt.Errorf("%s cannot run: %s", name, why)
	}
	return m, nil
}

// Whorl is the engine's command-line tool.
//
//	whorl doctor [-json]
//
// The doctor says how the engine would run on this host, and what stands in its way. Run it as the
// service runs: as the same user, in the same container. It changes nothing.
package main

import (
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
)

const usage = "usage: whorl doctor [-json]"

func main() { os.Exit(run(os.Args[1:], os.Stdout, os.Stderr)) }

// run returns 1 if the engine could not start at all, and 2 for a mistake in the arguments.
func run(args []string, out, complaints io.Writer) int {
	if len(args) == 0 || args[0] != "doctor" {
		fmt.Fprintln(complaints, usage)
		return 2
	}
	flags := flag.NewFlagSet("whorl doctor", flag.ContinueOnError)
	flags.SetOutput(complaints)
	asJSON := flags.Bool("json", false, "print JSON")
	switch err := flags.Parse(args[1:]); {
	case errors.Is(err, flag.ErrHelp):
		return 0
	case err != nil || flags.NArg() > 0:
		fmt.Fprintln(complaints, usage)
		return 2
	}

	r := examine()
	r.Problems = diagnose(r)
	write := r.writeText
	if *asJSON {
		write = r.writeJSON
	}
	if err := write(out); err != nil {
		fmt.Fprintln(complaints, "whorl:", err)
		return 1
	}
	if r.Backend == "" {
		return 1
	}
	return 0
}

func (r *report) writeJSON(out io.Writer) error {
	encoder := json.NewEncoder(out)
	encoder.SetIndent("", "  ")
	return encoder.Encode(r)
}

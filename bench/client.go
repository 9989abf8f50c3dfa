package main

import (
	"fmt"
	"os/exec"
	"time"
)

// findClient returns the path of a load generator, or says how to get it. installAs is its name in the script.
func findClient(name, installAs string) (string, error) {
	path, err := findCommand(name)
	if err != nil {
		return "", fmt.Errorf("%s is not installed; run scripts/install-peers.sh %s", name, installAs)
	}
	return path, nil
}

// cpusUsed returns how many CPUs a command that has ended kept busy, on average.
func cpusUsed(cmd *exec.Cmd, elapsed time.Duration) float64 {
	return float64(cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()) / float64(elapsed)
}

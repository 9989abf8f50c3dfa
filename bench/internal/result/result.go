// Package result holds what a run measured, and draws conclusions from it. A file keeps the figures of every turn;
// medians, ratios and verdicts are worked out from those whenever it is read.
package result

import (
	"encoding/json"
	"fmt"
	"os"
	"time"
)

// A File is one run of the harness.
type File struct {
	Command    string        `json:"command"`
	Time       time.Time     `json:"time"`
	Commit     string        `json:"commit"`
	Go         string        `json:"go"`
	Kernel     string        `json:"kernel"`
	CPU        string        `json:"cpu"`
	CPUs       int           `json:"cpus"`
	ServerCPUs string        `json:"serverCPUs"`
	ClientCPUs string        `json:"clientCPUs"`
	WarmUp     time.Duration `json:"warmUpNs"`
	Window     time.Duration `json:"windowNs"`
	Rows       []*Row        `json:"rows"`
}

// A Row is one kind of work, done by each contender in turn.
type Row struct {
	Name       string       `json:"name"` // as benchstat has it: echo/size=4096
	Work       string       `json:"work"`
	Rate       int          `json:"rate,omitempty"` // offered requests a second, if fixed
	Metric     Metric       `json:"metric"`         // the figure that ratios compare
	Target     float64      `json:"target,omitempty"`
	Contenders []*Contender `json:"contenders"`
}

// A Role is why a contender is in a row.
type Role string

// The roles.
const (
	Ours  Role = "ours"
	Peer  Role = "peer"  // the best of these is the one that the target is set against
	Other Role = "other" // shown for comparison
	Limit Role = "limit" // a bare loop, which shows what the kernel allows
)

// A Contender is one program's results in a row.
type Contender struct {
	Name    string    `json:"name"`
	Role    Role      `json:"role"`
	Version string    `json:"version,omitempty"`
	Skipped string    `json:"skipped,omitempty"`
	Failed  string    `json:"failed,omitempty"`
	Rounds  []Figures `json:"rounds,omitempty"`
}

// Figures are what one turn measured.
type Figures map[Metric]float64

// Measured reports whether c has figures to show.
func (c *Contender) Measured() bool { return c.Failed == "" && len(c.Rounds) > 0 }

// Values returns one figure from each round that has it.
func (c *Contender) Values(m Metric) []float64 {
	var values []float64
	for _, round := range c.Rounds {
		if v, ok := round[m]; ok {
			values = append(values, v)
		}
	}
	return values
}

// Median returns the median of a figure over the rounds, or NaN if there is none.
func (c *Contender) Median(m Metric) float64 { return Estimate(c.Values(m)).Median }

// Measured returns the contenders in a role that have figures.
func (r *Row) Measured(role Role) []*Contender {
	var found []*Contender
	for _, c := range r.Contenders {
		if c.Role == role && c.Measured() {
			found = append(found, c)
		}
	}
	return found
}

// Failed reports whether any contender failed.
func (r *Row) Failed() bool {
	for _, c := range r.Contenders {
		if c.Failed != "" {
			return true
		}
	}
	return false
}

// Read loads a file that [File.Write] made.
func Read(path string) (*File, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	f := new(File)
	if err := json.Unmarshal(data, f); err != nil {
		return nil, fmt.Errorf("%s is not a result file: %w", path, err)
	}
	if len(f.Rows) == 0 {
		return nil, fmt.Errorf("%s is not a result file: it has no rows", path)
	}
	return f, nil
}

// Write saves f as JSON.
func (f *File) Write(path string) error {
	data, err := json.MarshalIndent(f, "", " ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o644)
}

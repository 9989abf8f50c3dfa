//go:build race

package build

// Race reports whether the race detector is on.
const Race = true

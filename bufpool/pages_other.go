//go:build !linux

package bufpool

// returnPages leaves unused blocks to the collector.
func returnPages([]byte) {}

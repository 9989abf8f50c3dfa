package bufpool

import (
	"bytes"
	"fmt"
	"os"
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/require"
)

func residentBytes(t *testing.T) int {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(t, err)
	var size, resident int
	_, err = fmt.Sscan(string(statm), &size, &resident)
	require.NoError(t, err)
	return resident * pageSize
}

func TestMemoryReturnsAfterABurst(t *testing.T) {
	const burst = 32 << 20
	defer debug.SetGCPercent(debug.SetGCPercent(-1)) // so that the collector cannot do the work
	for size, sweeps := range map[int]int{64 << 10: 2, burst: 0} {
		var all []*Held
		for range burst / size {
			h := Get(size)
			fill(h.Spare(size), 1)
			all = append(all, h)
		}
		peak := residentBytes(t)
		for _, h := range all {
			h.Release()
		}
		for range sweeps {
			sweeper.sweep()
		}
		require.Greater(t, peak-residentBytes(t), burst*3/4, "blocks of %d bytes", size)
	}
}

func TestReturnPagesSparesTheNeighbors(t *testing.T) {
	mem := bytes.Repeat([]byte{1}, 5*pageSize)
	mem = mem[int(-address(mem))&(pageSize-1):][:4*pageSize]
	returnPages(mem[1 : len(mem)-1])
	returnPages(mem[1:10])
	ones := bytes.Repeat([]byte{1}, pageSize)
	requireBytes(t, bytes.Join([][]byte{ones, ones}, make([]byte, 2*pageSize)), mem)
}

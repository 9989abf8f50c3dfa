package affinity

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"strconv"
	"strings"

	"github.com/klauspost/cpuid/v2"
)

// Detect returns the topology of the CPUs that [Allowed] lists, as it is now. What a sandbox hides
// is no error: cores are then inferred from the processor, on one node and with no quota.
func Detect() (Topology, error) {
	allowed, err := Allowed()
	if err != nil {
		return Topology{}, err
	}
	return readTopology(os.DirFS("/"), allowed, &cpuid.CPU)
}

// readTopology describes the allowed CPUs from the sys and proc directories under root.
func readTopology(root fs.FS, allowed []int, processor *cpuid.CPUInfo) (Topology, error) {
	nodes, err := readNodes(root)
	if err != nil {
		return Topology{}, err
	}
	t := Topology{Cache: Cache{
		Line:   max(processor.CacheLine, 0),
		L1Data: max(processor.Cache.L1D, 0),
		L2:     max(processor.Cache.L2, 0),
		L3:     max(processor.Cache.L3, 0),
	}}
	// Without sysfs, assume the usual numbering on x86: one thread of every core, then the next.
	logical := max(processor.LogicalCores, allowed[len(allowed)-1]+1)
	cores := max(logical/max(processor.ThreadsPerCore, 1), 1)
	for _, id := range allowed {
		siblings, err := readList(root, fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", id))
		if err != nil {
			return Topology{}, err
		}
		// The lowest sibling names a core, because the kernel's core_id repeats on each socket.
		core := id % cores
		if len(siblings) > 0 {
			core = siblings[0]
		}
		t.CPUs = append(t.CPUs, CPU{ID: id, Core: core, Node: nodes[id]})
	}
	if t.Quota, err = readQuota(root); err != nil {
		return Topology{}, err
	}
	return t, nil
}

// readNodes maps CPU IDs to NUMA nodes. The map is empty on a kernel without NUMA.
func readNodes(root fs.FS) (map[int]int, error) {
	const dir = "sys/devices/system/node"
	online, err := readList(root, path.Join(dir, "online"))
	if err != nil {
		return nil, err
	}
	nodes := make(map[int]int)
	for _, node := range online {
		ids, err := readList(root, path.Join(dir, "node"+strconv.Itoa(node), "cpulist"))
		if err != nil {
			return nil, err
		}
		for _, id := range ids {
			nodes[id] = node
		}
	}
	return nodes, nil
}

func readList(root fs.FS, name string) ([]int, error) {
	ids, err := parseList(readText(root, name))
	if err != nil {
		return nil, fmt.Errorf("affinity: /%s: %w", name, err)
	}
	return ids, nil
}

// readText returns a file's trimmed contents, or "" if it is absent or a sandbox withholds it.
func readText(root fs.FS, name string) string {
	data, err := fs.ReadFile(root, name)
	if err != nil {
		return ""
	}
	return strings.TrimSpace(string(data))
}

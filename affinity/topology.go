package affinity

// Topology describes the processors that a process may use.
type Topology struct {
	// CPUs is the allowed set, in ascending order of ID.
	CPUs []CPU
	// Quota is how many CPUs' worth of time the process's cgroup grants, or 0 for no limit.
	Quota float64
	// Cache holds the sizes of the processor's caches.
	Cache Cache
}

// CPU is one logical processor.
type CPU struct {
	// ID is the kernel's number for it, as [Pin] and taskset take it.
	ID int
	// Core identifies its physical core, across all sockets. Hyper-threads have the same Core.
	Core int
	// Node is its NUMA node.
	Node int
}

// Cache holds sizes in bytes. A size that the processor does not reveal is 0.
type Cache struct {
	Line, L1Data, L2, L3 int
}

// IDs returns the IDs of the allowed CPUs, in a new slice.
func (t Topology) IDs() []int {
	ids := make([]int, len(t.CPUs))
	for i, cpu := range t.CPUs {
		ids[i] = cpu.ID
	}
	return ids
}

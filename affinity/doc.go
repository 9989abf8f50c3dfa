// Package affinity places event-loop threads on CPUs.
//
// [Detect] reads which CPUs the process may use, how they share cores and NUMA nodes, and the
// cgroup's CPU quota. [Topology.Choose] turns that into one CPU for each loop, and is a pure
// function. [Go] starts a goroutine on a thread of its own, which [NameThread] names and [Pin] pins.
//
// Everything that asks the kernel is Linux only. Every function is safe from any goroutine.
package affinity

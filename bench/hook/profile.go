package hook

import (
	"os"
	"runtime"
	"runtime/pprof"
	"runtime/trace"
)

func profileCPU(file string) func() string {
	out := create(file)
	check(pprof.StartCPUProfile(out))
	return finish(out, pprof.StopCPUProfile)
}

func traceExecution(file string) func() string {
	out := create(file)
	check(trace.Start(out))
	return finish(out, trace.Stop)
}

// profileAllocs records every allocation from now on, and none of those made while starting and connecting.
func profileAllocs(file string) func() string {
	out := create(file)
	runtime.MemProfileRate = 1
	return finish(out, func() {
		runtime.GC() // The profile is as of the last collection.
		check(pprof.Lookup("allocs").WriteTo(out, 0))
	})
}

func create(file string) *os.File {
	out, err := os.Create(file)
	check(err)
	return out
}

func finish(out *os.File, stop func()) func() string {
	return func() string {
		stop()
		check(out.Close())
		return ""
	}
}

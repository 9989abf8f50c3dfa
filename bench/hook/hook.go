// Package hook is added to an unchanged server at build time, by a blank import in an overlay. It lets the harness
// start and stop extra work inside that process, over descriptor 3:
//
//	start NAME [FILE]    answered by an empty line
//	stop NAME            answered by one line: what the work measured, if anything
//
// The examples are built in their own module, so this package imports only the standard library and x/sys.
package hook

import (
	"bufio"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
)

// Each starts its work, and returns a function that ends it.
var hooks = map[string]func(file string) (stop func() string){
	"neighbour": background(neighbour),
	"crowd":     background(crowd),
	"collect":   collect,
	"slow":      background(slow),
	"cpu":       profileCPU,
	"allocs":    profileAllocs,
	"trace":     traceExecution,
}

func init() {
	runtime.MemProfileRate = 0 // as in a program that does not link runtime/pprof
	go serve(os.NewFile(3, "control"))
}

func serve(control *os.File) {
	running := map[string]func() string{}
	for lines := bufio.NewScanner(control); lines.Scan(); {
		verb, rest, _ := strings.Cut(lines.Text(), " ")
		name, file, _ := strings.Cut(rest, " ")
		switch {
		case verb == "start" && hooks[name] != nil:
			running[name] = hooks[name](file)
			fmt.Fprintln(control)
		case verb == "stop" && running[name] != nil:
			fmt.Fprintln(control, running[name]())
			delete(running, name)
		default:
			log.Fatalf("hook: cannot %s", lines.Text())
		}
	}
}

func check(err error) {
	if err != nil {
		log.Fatal("hook: ", err)
	}
}

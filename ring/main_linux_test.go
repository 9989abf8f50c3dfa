package ring_test

import (
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/whorl-engine/whorl/internal/ringtest"
)

// TestMain leaves out the example where the host forbids io_uring, since it cannot skip itself.
func TestMain(m *testing.M) {
	if reason := ringtest.Unavailable(); reason != nil {
		fmt.Println("skipping the example:", reason)
		if err := flag.Set("test.skip", "^Example"); err != nil {
			fmt.Println(err)
			os.Exit(1)
		}
	}
	m.Run()
}

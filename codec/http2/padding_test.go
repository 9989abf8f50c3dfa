package http2

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

// The client counts padding against its window, which would otherwise shrink for good.
func TestPaddingIsReturnedToTheConnectionsWindow(t *testing.T) {
	const padding, mostFrames = 255, 1 << 10
	payload := string([]byte{padding}) + strings.Repeat("u", maxFrameSize-1-padding) + strings.Repeat("\x00", padding)
	c := connect(t, site, nil)
	c.ask(c.post(1, "/describe"))
	for sent := 1; sent <= mostFrames; sent++ {
		if got := c.ask(data(1, padded, payload)); count(got, "WINDOW 0 ") > 0 {
			assert.Contains(t, got, fmt.Sprint("WINDOW 0 by ", sent*maxFrameSize))
			return
		}
	}
	t.Fatal("the window never opened")
}

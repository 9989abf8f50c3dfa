package flame_test

import (
	"bytes"
	"encoding/xml"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/bench/internal/flame"
)

func TestStacksMergeUnderTheirThread(t *testing.T) {
	const script = `whorl-loop-0 
	ffffffff816c9aab tcp_sendmsg
	          4a01f2 main.run[chan<- int]

whorl-loop-0 
	          4a0200 main.run[chan<- int]

echo 
	          401000 runtime.sysmon

`
	var out bytes.Buffer
	flame.Parse(script).WriteSVG(&out, "a & b")
	var svg struct {
		Titles []string `xml:"g>title"`
	}
	require.NoError(t, xml.Unmarshal(out.Bytes(), &svg))
	assert.Equal(t, []string{
		"all: 3 samples, 100.0%",
		"echo: 1 samples, 33.3%",
		"runtime.sysmon: 1 samples, 33.3%",
		"whorl-loop-0: 2 samples, 66.7%",
		"main.run[chan<- int]: 2 samples, 66.7%",
		"tcp_sendmsg: 1 samples, 33.3%",
	}, svg.Titles)
}

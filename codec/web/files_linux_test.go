package web_test

import (
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestAFIFOIsNotWaitedFor(t *testing.T) {
	h, dir := files(t)
	for _, name := range []string{"fifo", "fifo.css"} {
		require.NoError(t, syscall.Mkfifo(filepath.Join(dir, name), 0o600))
		assert.Equal(t, 404, ask(t, h, request("GET /f/"+name)).StatusCode)
	}
}

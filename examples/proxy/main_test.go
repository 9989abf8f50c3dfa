package main

import (
	"io"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestRelaysUntilTheTargetRefuses(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, bed *testbed.Bed) {
		target := bed.Serve(testbed.Handlers(testbed.Echo))
		front := bed.Serve(pipeline(target.Addr().String()))
		conn, message := bed.Dial(front), strings.Repeat("0123456789", 100_000)
		go func() {
			_, _ = io.WriteString(conn, message)
			_ = conn.(*net.TCPConn).CloseWrite()
		}()
		reply, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.True(t, message == string(reply), "the bytes differ")

		testbed.Await(t, target.Close())
		if conn, err = net.Dial("tcp", front.Addr().String()); err == nil { // the reset can come that early
			defer conn.Close()
			_, err = conn.Read(make([]byte, 1))
		}
		assert.Error(t, err)
	})
}

func TestTheTargetIsChecked(t *testing.T) {
	assert.NoError(t, checkTarget("localhost:80"))
	for _, to := range []string{"", "localhost", "localhost:", "localhost:99999"} {
		assert.ErrorContains(t, checkTarget(to), "HOST:PORT")
	}
}

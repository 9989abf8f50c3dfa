package stdhttp_test

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/internal/build"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestAllocationsOfARequest(t *testing.T) {
	if build.Checked {
		t.Skip("checked builds allocate")
	}
	testbed.Kernel(t, func(t *testing.T, bed *testbed.Bed) {
		_, s := run(t, bed, plain, &http.Server{Handler: does(), ReadTimeout: time.Minute, WriteTimeout: time.Minute})
		client, request := s.dial(""), []byte(get("/"))
		reply := make([]byte, len("HTTP/1.1 200 OK\r\nDate: "+http.TimeFormat+"\r\nContent-Length: 0\r\n\r\n"))
		assert.LessOrEqual(t, testing.AllocsPerRun(500, func() {
			_, _ = client.Write(request)
			if _, err := io.ReadFull(client.in, reply); err != nil {
				t.Error(err)
			}
		}), 8.0)
	})
}

package load_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/whorl-engine/whorl/bench/internal/load"
)

func TestHTTPChecksTheBody(t *testing.T) {
	for body, want := range map[string]error{"Hello, World!": nil, "Hello, world!": load.ErrWrongBytes} {
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, body) }))
		g, err := load.Dial(t.Context(), server.Listener.Addr().String(), load.Spec{Protocol: load.HTTP{}, Conns: 3, Size: 1})
		if assert.ErrorIs(t, err, want) && err == nil {
			g.Close()
		}
		server.Close()
	}
}

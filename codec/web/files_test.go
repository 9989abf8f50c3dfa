package web_test

import (
	"errors"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/web"
)

// files serves a fresh directory at /f/, beside which lies a secret.
func files(t *testing.T) (h web.Handler, dir string) {
	outside := t.TempDir()
	dir = filepath.Join(outside, "public")
	for name, content := range map[string]string{
		"../secret.css": "secret", "a.css": "0123456789", "empty.css": "", "page": "<html>", "sub dir/index.html": "index", "bare/x": "",
		".env": "secret", "bare/.git/config": "secret", ".well-known/a.css": "known",
	} {
		path := filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(path), 0o700))
		require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	}
	for name, target := range map[string]string{"in.css": "a.css", "out.css": "../secret.css", "up": outside} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, name)))
	}
	root, err := os.OpenRoot(dir)
	require.NoError(t, err)
	t.Cleanup(func() { root.Close() })
	return web.Route(web.Routes{"/f/{name...}": web.Files(root)}), dir
}

func TestFiles(t *testing.T) {
	h, _ := files(t)
	const css, html = "text/css; charset=utf-8", "text/html; charset=utf-8"
	for line, want := range map[string][2]string{
		"GET /f/a.css": {css, "0123456789"}, "HEAD /f/a.css": {css, ""}, "GET /f/in.css": {css, "0123456789"},
		"GET /f/empty.css": {css, ""}, "GET /f/page": {html, "<html>"}, "GET /f/sub%20dir/": {html, "index"},
		"GET /f/.well-known/a.css": {css, "known"},
	} {
		a := ask(t, h, request(line))
		assert.Equal(t, want, [2]string{a.Header.Get("Content-Type"), a.body}, line)
		assert.Equal(t, 200, a.StatusCode)
	}
	assert.EqualValues(t, 10, ask(t, h, request("HEAD /f/a.css")).ContentLength)
	assert.Equal(t, "./sub%20dir/?q", ask(t, h, request("GET /f/sub%20dir?q")).Header.Get("Location"))
	assert.Equal(t, 405, ask(t, h, request("PUT /f/a.css")).StatusCode)
}

func TestFilesStayInTheirRoot(t *testing.T) {
	h, _ := files(t)
	for _, name := range []string{
		"../secret.css", "%2e%2e%2fsecret.css", "bare/../../secret.css", "out.css", "up/secret.css", "/a.css",
		"a.css%00", "a.css/", "bare/", "", "none.css", ".env", "bare/%2egit/config", strings.Repeat("n", 300),
	} {
		a := ask(t, h, request("GET /f/"+name))
		assert.Equal(t, 404, a.StatusCode, name)
		assert.Empty(t, a.log)
	}
}

func TestRangesAndConditions(t *testing.T) {
	h, dir := files(t)
	first := ask(t, h, request("GET /f/a.css"))
	conditional := ask(t, h, request("GET /f/a.css", `If-None-Match: "old"`))
	conditional.Header["Date"] = first.Header["Date"]
	assert.Equal(t, first.Header, conditional.Header)
	etag, modified := first.Header.Get("ETag"), first.Header.Get("Last-Modified")
	for fields, want := range map[string]struct {
		status int
		body   string
	}{
		"Range: bytes=2-4":    {206, "234"},
		"range: bytes=-2":     {206, "89"},
		"Range: bytes=0-1,8-": {206, "bytes 8-9/10"},
		"Range: Bytes=2-4":    {206, "234"},
		"Range: items=2-4":    {200, first.body},
		"If-None-Match: \"old\"\r\nIf-None-Match: " + etag: {304, ""},
		"Range: bytes=10-": {416, ""},
		"Range: bytes=0-0" + strings.Repeat(",20-", 64): {200, first.body},
		"Range: bytes=8-\r\nIf-Range: " + etag:          {206, "89"},
		"Range: bytes=8-\r\nIf-Range: \"old\"":          {200, first.body},
		"If-None-Match: \"old\", " + etag:               {304, ""},
		"If-Modified-Since: " + modified:                {304, ""},
		"If-Match: \"old\"":                             {412, ""},
	} {
		a := ask(t, h, request("GET /f/a.css", fields))
		assert.Equal(t, want.status, a.StatusCode, fields)
		assert.Contains(t, a.body, want.body, fields)
		assert.NoError(t, a.err)
	}
	tagged := func(w *web.Reply, r *web.Request) error {
		w.SetHeader("ETag", `"own"`)
		return h(w, r)
	}
	assert.Equal(t, 304, ask(t, tagged, request("GET /f/a.css", `If-None-Match: "own"`)).StatusCode)
	require.NoError(t, os.WriteFile(filepath.Join(dir, "a.css"), []byte("new"), 0o600))
	assert.Equal(t, "new", ask(t, h, request("GET /f/a.css", "If-None-Match: "+etag)).body)
}

func TestAFileThatWasJustServedIsNeverStale(t *testing.T) {
	h, dir := files(t)
	path, when := "", time.Now()
	write := func(path, content string) error {
		return errors.Join(os.WriteFile(path, []byte(content), 0o600), os.Chtimes(path, when, when))
	}
	for want, change := range map[string]func() error{
		"longer":      func() error { return write(path, "longer") },
		"new":         func() error { return errors.Join(write(path+"~", "new"), os.Rename(path+"~", path)) },
		"Not Found\n": func() error { return os.Remove(path) },
	} {
		path = filepath.Join(dir, "bare", strconv.Itoa(len(want))+".css")
		require.NoError(t, write(path, "old"))
		line := request("GET /f/bare/" + filepath.Base(path))
		for range 2 {
			assert.Equal(t, "old", ask(t, h, line).body)
		}
		require.NoError(t, change())
		assert.Equal(t, want, ask(t, h, line).body)
	}
}

package websocket

import (
	"cmp"
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/codec/web"
	"github.com/whorl-engine/whorl/engine"
)

// Handler returns a handler that answers every request with [Upgrade].
func Handler(init engine.Init, config *Config) web.Handler {
	return func(w *web.Reply, r *web.Request) error { return Upgrade(w, r, init, config) }
}

// Upgrade answers r, with any headers that were set on w, and has init add the handlers for the new
// connection's messages. It is for a handler that has more to check first, such as a login.
//
// A request that is refused gets an error for the handler to return: 426 if it does not ask for this
// version of WebSocket, 403 if it comes from another origin, and 400 or 405 if it is malformed.
func Upgrade(w *web.Reply, r *web.Request, init engine.Init, config *Config) error {
	config = cmp.Or(config, &defaultConfig)
	t, err := config.terms()
	if err != nil {
		return err
	}
	key, err := checkRequest(w, r)
	if err != nil {
		return err
	}
	for origin := range r.Header.Values("Origin") {
		if !config.allows(strings.ToLower(string(origin)), strings.ToLower(string(r.Host))) {
			return web.Error(http.StatusForbidden, "WebSocket connections from this origin are not allowed")
		}
	}
	w.SetHeader("Sec-WebSocket-Accept", acceptKey(key))
	offered := listed(r.Header, "Sec-WebSocket-Protocol")
	if i := slices.IndexFunc(config.Subprotocols, func(name string) bool { return slices.Contains(offered, name) }); i >= 0 {
		t.subprotocol = config.Subprotocols[i]
		w.SetHeader("Sec-WebSocket-Protocol", t.subprotocol)
	}
	if config.Compression {
		var answer string
		if answer, t.windowBits = acceptDeflate(listed(r.Header, "Sec-WebSocket-Extensions")); t.windowBits != 0 {
			w.SetHeader("Sec-WebSocket-Extensions", answer)
		}
	}
	return w.Upgrade("websocket", t.install(init))
}

// checkRequest returns the key of a request that keeps to RFC 6455, section 4.2.1.
func checkRequest(w *web.Reply, r *web.Request) (key string, err error) {
	switch {
	case r.Version >= web.HTTP2:
		return "", web.Error(http.StatusHTTPVersionNotSupported, "WebSocket needs HTTP/1.1")
	case r.Method != http.MethodGet:
		w.SetHeader("Allow", http.MethodGet)
		return "", web.Error(http.StatusMethodNotAllowed, "a WebSocket handshake is a GET")
	case r.Version < web.HTTP11 || !r.Header.HasToken("Connection", "upgrade") || !r.Header.HasToken("Upgrade", "websocket"),
		!slices.Equal(listed(r.Header, "Sec-WebSocket-Version"), []string{version}):
		w.SetHeader("Upgrade", "websocket")
		w.SetHeader("Sec-WebSocket-Version", version)
		return "", web.Error(http.StatusUpgradeRequired, "this needs an upgrade to WebSocket, version "+version)
	}
	if keys := listed(r.Header, "Sec-WebSocket-Key"); len(keys) == 1 {
		if nonce, err := base64.StdEncoding.DecodeString(keys[0]); err == nil && len(nonce) == nonceSize {
			return keys[0], nil
		}
	}
	return "", web.Error(http.StatusBadRequest, "Sec-WebSocket-Key must be given once, as 16 bytes in base64")
}

// listed returns the elements of all the fields with a name.
func listed(h web.Header, name string) (all []string) {
	for list := range h.Values(name) {
		all = slices.AppendSeq(all, elements(string(list), ','))
	}
	return all
}

// allows compares hosts and ports but not schemes: behind a proxy, ours is not known.
func (c *Config) allows(origin, host string) bool {
	scheme, from, _ := strings.Cut(origin, "://")
	usualPort := ":80"
	if scheme == "https" || scheme == "wss" {
		usualPort = ":443"
	}
	same := from != "" && strings.TrimSuffix(from, usualPort) == strings.TrimSuffix(host, usualPort)
	return same || c.AllowOrigin != nil && c.AllowOrigin(origin)
}

package stdhttp

import (
	"cmp"
	"crypto/tls"
	"net/http"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
)

// ListenAndServe is [http.ListenAndServe] on a new group with the default settings. An empty address
// is ":http", and a nil handler is [http.DefaultServeMux]. It returns only with an error.
func ListenAndServe(addr string, handler http.Handler) error {
	h := Handler(handler)
	return engine.ListenAndServe("tcp", cmp.Or(addr, ":http"), func(p *engine.Pipeline) { p.AddLast(http1.Server(h, nil)) })
}

// ListenAndServeTLS is [ListenAndServe] for HTTPS, as [http.ListenAndServeTLS] is. An empty address
// is ":https".
func ListenAndServeTLS(addr, certFile, keyFile string, handler http.Handler) error {
	pair, err := tls.LoadX509KeyPair(certFile, keyFile)
	if err != nil {
		return err
	}
	h, config := Handler(handler), &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}
	return engine.ListenAndServe("tcp", cmp.Or(addr, ":https"), func(p *engine.Pipeline) {
		p.AddLast(tlscodec.Server(config, nil), http1.Server(h, nil))
	})
}

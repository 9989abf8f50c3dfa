// Stdhttp serves an ordinary http.ServeMux on the engine. A service that needs no group of its own can
// do with one line: stdhttp.ListenAndServe(addr, mux).
package main

import (
	"crypto/tls"
	"flag"
	"net"
	"net/http"
	_ "net/http/pprof" // adds its routes to http.DefaultServeMux, which only -debug serves

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/whorl-engine/whorl/codec/http1"
	"github.com/whorl-engine/whorl/codec/stdhttp"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/metrics"
	"github.com/whorl-engine/whorl/examples/internal/serve"
	"github.com/whorl-engine/whorl/examples/stdhttp/site"
)

func main() {
	cert := flag.String("cert", "", "`file` with a certificate chain in PEM, to serve HTTPS")
	key := flag.String("key", "", "`file` with the certificate's key")
	debug := flag.String("debug", "", "`address` at which to serve /metrics and /debug/pprof/")
	flag.Parse()

	var secure *tls.Config
	if *cert != "" || *key != "" {
		pair, err := tls.LoadX509KeyPair(*cert, *key)
		serve.Check(err)
		secure = &tls.Config{Certificates: []tls.Certificate{pair}, NextProtos: []string{"http/1.1"}}
	}

	group, err := engine.NewGroup(engine.Config{})
	serve.Check(err)
	if *debug != "" {
		serveDebug(*debug, group)
	}
	handler := stdhttp.Handler(site.Mux())
	serve.RunOn(group, "tcp", func(p *engine.Pipeline) {
		if secure != nil {
			p.AddLast(tlscodec.Server(secure, nil))
		}
		p.AddLast(http1.Server(handler, nil))
	})
}

// serveDebug uses package net/http, which still answers when a loop is stalled.
func serveDebug(addr string, group *engine.Group) {
	prometheus.MustRegister(metrics.NewCollector(group))
	http.Handle("/metrics", promhttp.Handler())
	listener, err := net.Listen("tcp", addr)
	serve.Check(err)
	go func() { serve.Check(http.Serve(listener, nil)) }()
}

// Package stdhttp serves any [net/http.Handler] on the engine. A service adopts it by changing one line:
//
//	log.Fatal(stdhttp.ListenAndServe(":8080", mux)) // was http.ListenAndServe
//
// or, if it has timeouts, TLS or a graceful shutdown:
//
//	server := stdhttp.NewServer(&http.Server{Addr: ":8080", Handler: mux}) // was &http.Server{…}
//
// A program that has a group of its own puts [Handler] in a pipeline.
//
// Handlers run on goroutines and may block. A connection has a goroutine only while a handler runs
// for it. The differences from package net/http are listed in docs/net-http.md.
package stdhttp

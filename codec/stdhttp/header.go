package stdhttp

import (
	"net/http"
	"slices"
	"strings"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
	"github.com/whorl-engine/whorl/codec/web"
)

// writeHeader copies the header to the reply, so that later changes to it have no effect.
func (w *response) writeHeader(status int) {
	if w.status = status; w.switching() {
		w.start = switchingHead(w.header)
		return
	}
	w.reply.SetStatus(status)
	w.sniffing = allowsBody(status)
	var scratch [8]field
	for _, f := range sortFields(scratch[:0], w.header) {
		if w.interpret(f) {
			f.each(w.reply.AddHeader)
		}
	}
	if w.reply.SetLength(w.length); w.oldVersion && w.body != nil && w.body.deadline.hasExpired() {
		w.reply.AddHeader("Connection", "close") // or the client could go on with its body at any pace
	}
}

// interpret notes what a field means to the server, and reports whether it is to be sent as it is.
// As in net/http, a name with no values keeps the server from adding that field.
func (w *response) interpret(f field) bool {
	value := first(f.values)
	switch {
	case httpseam.EqualFold(f.name, "Content-Length"):
		if n, ok := httpseam.ParseLength(httpseam.TrimSpace(value)); ok && allowsBody(w.status) {
			w.length = n
		}
		w.streams = w.streams || len(f.values) == 0
		return false
	case httpseam.EqualFold(f.name, "Content-Type"):
		w.sniffing = false
		return w.status != http.StatusNotModified || !w.oldVersion
	case f.name == "Content-Encoding" && value != "":
		w.sniffing = false
	case f.name == "Transfer-Encoding" && value != "" && w.oldVersion:
		w.sniffing, w.streams = false, true
	case f.name == "Trailer":
		w.trailers, w.streams = slices.Clone(f.values), w.streams || w.oldVersion
	case f.name == "Date" && len(f.values) == 0:
		w.reply.OmitDate()
	}
	return true
}

func (w *response) writeInterim(status int) {
	var header web.Header
	for _, f := range sortFields(nil, w.header) {
		if !frames(f.name) && (w.oldVersion || f.name != "Connection") {
			f.each(header.Add)
		}
	}
	_ = w.timed(func() error { return w.reply.Interim(status, header) }) // the next write says so too
}

func (w *response) addTrailer() {
	var fields []field
	for name, values := range w.header {
		if name, ok := strings.CutPrefix(name, http.TrailerPrefix); ok {
			fields = append(fields, field{name, values})
		}
	}
	if w.trailers != nil {
		for _, name := range slices.Compact(slices.Sorted(fieldNames(w.trailers))) {
			fields = append(fields, field{name, w.header[name]})
		}
	}
	for _, f := range fields {
		if !frames(f.name) {
			f.each(w.reply.AddTrailer)
		}
	}
}

type field struct {
	name   string
	values []string
}

// sortFields appends h to an empty slice, in an order that is the same for each reply.
func sortFields(fields []field, h http.Header) []field {
	for name, values := range h {
		fields = append(fields, field{name, values})
	}
	slices.SortFunc(fields, func(a, b field) int { return strings.Compare(a.name, b.name) })
	return fields
}

var lineBreaks = strings.NewReplacer("\r", " ", "\n", " ")

// each calls add with each value that can be sent. A handler has no way to hear of the others.
func (f field) each(add func(name, value string)) {
	if !httpseam.IsToken(f.name) {
		return
	}
	for _, value := range f.values {
		if httpseam.IsValue(value) {
			add(f.name, value)
		} else if value = lineBreaks.Replace(value); httpseam.IsValue(value) {
			add(f.name, value)
		}
	}
}

package web

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"mime"
	"net/http"
	"net/url"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/whorl-engine/whorl/codec/internal/httpseam"
)

// Files returns a handler that serves the regular files beneath root, with ranges, conditional
// requests and content types as [http.ServeContent] has them. No name and no link leads out of root.
//
// The file's name is the {name...} part of the route, or else the request's path. A directory is
// served by its index.html and is never listed. Files go by sendfile where the connection allows, and
// the loop never waits for the disk. A Content-Type or an ETag that the reply has already is kept.
func Files(root *os.Root) Handler {
	cached := newCachedOpener(root)
	_ = mime.TypeByExtension(".html") // the first call reads the system's tables
	offLoop := Offload(func(w *Reply, r *Request) error {
		name := fileName(r)
		f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // a FIFO would wait for a writer
		if err != nil {
			return openError(err)
		}
		return serveFile(w, r, f, name)
	})
	return func(w *Reply, r *Request) error {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.SetHeader("Allow", "GET, HEAD")
			return Error(http.StatusMethodNotAllowed, "")
		}
		name := fileName(r)
		if !fs.ValidPath(name) {
			return errNotFound
		}
		if !readsFile(w, r, name) {
			if f := cached.open(name); f != nil {
				return serveFile(w, r, f, name)
			}
		}
		return offLoop(w, r)
	}
}

// readsFile reports whether serveFile would read the file itself: for its type, or for several ranges.
func readsFile(w *Reply, r *Request, name string) bool {
	return !w.typed && mime.TypeByExtension(path.Ext(name)) == "" || bytes.ContainsRune(r.Header.Get("Range"), ',')
}

func fileName(r *Request) string {
	rest := r.param(func(s segment) bool { return s.kind == remainder })
	name := string(rest)
	if rest == nil {
		name = strings.TrimPrefix(string(r.Path), "/")
	}
	if name == "" || strings.HasSuffix(name, "/") {
		name += "index.html"
	}
	return name
}

// openError tells the server's troubles from bad names, of which the client learns only that much.
func openError(err error) error {
	for _, trouble := range []error{syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, syscall.EIO, fs.ErrClosed} {
		if errors.Is(err, trouble) {
			return err
		}
	}
	if errors.Is(err, fs.ErrPermission) {
		return Error(http.StatusForbidden, "")
	}
	return errNotFound
}

// redirectToDirectory adds the slash that relative links need. The location is relative, so no path
// can make it name another host.
func redirectToDirectory(w *Reply, r *Request) error {
	if strings.HasSuffix(string(r.Path), "/") {
		return errNotFound
	}
	location := url.URL{Path: "./" + path.Base(string(r.Path)) + "/", RawQuery: string(r.RawQuery)}
	w.SetHeader("Location", location.String())
	return w.Send(http.StatusMovedPermanently, "", nil)
}

// serveFile closes f.
func serveFile(w *Reply, r *Request, f *os.File, name string) error {
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return err
	case info.IsDir():
		return redirectToDirectory(w, r)
	case !info.Mode().IsRegular():
		return errNotFound
	}
	size, modified := info.Size(), info.ModTime()
	etag := `"` + strconv.FormatInt(modified.UnixNano(), 36) + "-" + strconv.FormatInt(size, 36) + `"`
	out := &fileWriter{w: w, file: f, content: io.NewSectionReader(f, 0, size), header: http.Header{"Etag": {etag}}}
	for field, value := range w.head.Fields.All() {
		for _, chosen := range [...]string{"Content-Type", "Etag"} {
			if httpseam.EqualFold(field, chosen) {
				out.header[chosen] = []string{string(value)}
			}
		}
	}
	http.ServeContent(out, &http.Request{Method: r.Method, Header: conditions(r.Header)}, name, modified, out.content)
	return w.End()
}

// conditions returns the fields that [http.ServeContent] goes by, in the one spelling that it knows.
func conditions(h Header) http.Header {
	var found http.Header
	for _, name := range [...]string{"Range", "If-Range", "If-Match", "If-None-Match", "If-Modified-Since", "If-Unmodified-Since"} {
		if h.Get(name) == nil {
			continue
		}
		value := string(h.Get(name))
		switch name {
		case "If-Match", "If-None-Match": // a list may come in several lines
			value = string(bytes.Join(slices.Collect(h.Values(name)), []byte{','}))
		case "Range":
			unit, ranges, _ := strings.Cut(value, "=")
			if !httpseam.EqualFold(unit, "bytes") || strings.Count(ranges, ",") >= maxRanges {
				continue
			}
			value = "bytes=" + ranges
		}
		if found == nil {
			found = http.Header{}
		}
		found[name] = []string{value}
	}
	return found
}

// maxRanges is how many ranges a request may ask for before it gets the whole file instead.
const maxRanges = 64

// A fileWriter is as much of a [http.ResponseWriter] as [http.ServeContent] needs. The reply
// remembers its errors.
type fileWriter struct {
	w       *Reply
	file    *os.File
	content *io.SectionReader
	header  http.Header
}

func (fw *fileWriter) Header() http.Header { return fw.header }

func (fw *fileWriter) WriteHeader(status int) {
	fw.w.SetStatus(status)
	for name, values := range fw.header {
		fw.w.SetHeader(name, values[0])
	}
}

func (fw *fileWriter) Write(p []byte) (int, error) { return fw.w.Write(p) }

// ReadFrom sends the file, or one range of it, without reading it.
func (fw *fileWriter) ReadFrom(src io.Reader) (int64, error) {
	part, ok := src.(*io.LimitedReader)
	if !ok || part.R != fw.content {
		return io.Copy(fw.w, src)
	}
	offset, _ := fw.content.Seek(0, io.SeekCurrent)
	return part.N, fw.w.WriteFile(fw.file, offset, part.N)
}

package web

import (
	"bytes"
	"cmp"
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
	"github.com/whorl-engine/whorl/engine"
)

// Files returns a handler that serves the regular files beneath root, with ranges, conditional
// requests and content types as [http.ServeContent] has them. No name and no link leads out of root.
// Names that start with a dot, such as .git and .env, are not found, except for .well-known.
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
		return serveOpened(w, r, f, filePlace{name: name})
	})
	return func(w *Reply, r *Request) error {
		if r.Method != http.MethodGet && r.Method != http.MethodHead {
			w.SetHeader("Allow", "GET, HEAD")
			return Error(http.StatusMethodNotAllowed, "")
		}
		name := fileName(r)
		if !fs.ValidPath(name) || isHidden(name) {
			return errNotFound
		}
		if !readsFile(w, r, name) {
			at := filePlace{root, name}
			if f, ok := recent.find(at); ok {
				defer f.Release()
				return serveFile(w, r, *f.region(), f.about)
			}
			if f := cached.open(name); f != nil {
				return serveOpened(w, r, f, at)
			}
		}
		return offLoop(w, r)
	}
}

func isHidden(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if strings.HasPrefix(part, ".") && part != ".well-known" {
			return true
		}
	}
	return false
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

// serveOpened closes f. If its place has a root, the next requests will find it among the recent.
func serveOpened(w *Reply, r *Request, f *os.File, at filePlace) error {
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
	about := describeFile(at.name, info)
	if at.root != nil {
		recent.add(at, f, about)
	}
	return serveFile(w, r, engine.FileRegion{File: f}, about)
}

// A description is what a reply says about a file.
type description struct {
	fs.FileInfo
	contentType, etag string
	lastModified      string // empty if the time is not known
}

func describeFile(name string, info fs.FileInfo) *description {
	modified := info.ModTime()
	d := &description{FileInfo: info, contentType: mime.TypeByExtension(path.Ext(name))}
	d.etag = `"` + strconv.FormatInt(modified.UnixNano(), 36) + "-" + strconv.FormatInt(info.Size(), 36) + `"`
	if modified.UnixNano() != 0 {
		d.lastModified = modified.UTC().Format(http.TimeFormat)
	}
	return d
}

func serveFile(w *Reply, r *Request, file engine.FileRegion, d *description) error {
	contentType, etag := d.contentType, d.etag
	for name, value := range w.head.Fields.All() {
		if httpseam.EqualFold(name, "Content-Type") {
			contentType = string(value)
		} else if httpseam.EqualFold(name, "ETag") {
			etag = string(value)
		}
	}
	if asked := conditions(r.Header); asked != nil || contentType == "" || d.lastModified == "" {
		out := &fileWriter{w: w, file: file, content: io.NewSectionReader(file.File, 0, d.Size()), header: http.Header{"Etag": {etag}}}
		if contentType != "" || w.typed {
			out.header.Set("Content-Type", contentType)
		}
		http.ServeContent(out, &http.Request{Method: r.Method, Header: asked}, "", d.ModTime(), out.content)
		return w.End()
	}
	w.SetStatus(http.StatusOK)
	w.SetHeader("Content-Type", contentType)
	w.SetHeader("Etag", etag)
	w.SetHeader("Last-Modified", d.lastModified)
	w.SetHeader("Accept-Ranges", "bytes")
	file.Length = d.Size()
	w.SetLength(file.Length)
	return cmp.Or(w.writeRegion(file), w.End())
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
	file    engine.FileRegion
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
	fw.file.Offset, _ = fw.content.Seek(0, io.SeekCurrent)
	fw.file.Length = part.N
	return part.N, fw.w.writeRegion(fw.file)
}

package web

import (
	"os"
	"sync"
	"time"

	"github.com/whorl-engine/whorl/engine"
)

const (
	// recentLife is short enough that the kernel still has the names, so checking one does not wait.
	recentLife = 100 * time.Millisecond
	maxRecent  = 64
)

// recent keeps the files that were served a moment ago open, since opening one, duplicating it for
// the engine and closing both costs more than sending a small one.
var recent recentFiles

type recentFiles struct {
	mu    sync.RWMutex
	files map[filePlace]recentFile // nil unless the timer that empties it is running
}

type filePlace struct {
	root *os.Root
	name string
}

// A recentFile is a held [engine.FileRegion], copies of which share its descriptor.
type recentFile struct {
	engine.Held
	about *description
}

func (f recentFile) region() *engine.FileRegion { return f.Msg.(*engine.FileRegion) }

// find returns the file at a place, for the caller to release, if it is still there and unchanged.
func (r *recentFiles) find(at filePlace) (f recentFile, ok bool) {
	r.mu.RLock()
	if f, ok = r.files[at]; ok {
		f.Held = engine.Hold(f.region())
	}
	r.mu.RUnlock()
	if !ok {
		return f, false
	}
	now, err := at.root.Lstat(at.name)
	if was := f.about.FileInfo; err != nil || !os.SameFile(now, was) ||
		now.Size() != was.Size() || now.Mode() != was.Mode() || !now.ModTime().Equal(was.ModTime()) {
		f.Release()
		return recentFile{}, false
	}
	return f, true
}

// add borrows f. A place that is taken stays so until the next sweep.
func (r *recentFiles) add(at filePlace, f *os.File, about *description) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if _, taken := r.files[at]; taken || len(r.files) == maxRecent {
		return
	}
	held := recentFile{engine.Hold(&engine.FileRegion{File: f}), about}
	if held.region().File == f { // there was no descriptor to spare
		return
	}
	if r.files == nil {
		r.files = map[filePlace]recentFile{}
		time.AfterFunc(recentLife, r.sweep)
	}
	r.files[at] = held
}

func (r *recentFiles) sweep() {
	r.mu.Lock()
	files := r.files
	r.files = nil
	r.mu.Unlock()
	for _, f := range files {
		f.Release()
	}
}

package engine

import (
	"bytes"
	"runtime"
	"strconv"
	"sync"
	"sync/atomic"

	"github.com/whorl-engine/whorl/internal/build"
)

// A running loop is known by the ID of its thread, or, if it has none of its own, by the negated ID
// of its goroutine. Neither is cheap to learn, so only checks and waits ask.
var (
	loopsByOwner               sync.Map // int64 to *Loop
	lockedLoops, unlockedLoops atomic.Int64
)

func goroutineOwner() int64 {
	var text [32]byte
	digits, _, _ := bytes.Cut(bytes.TrimPrefix(text[:runtime.Stack(text[:], false)], []byte("goroutine ")), []byte(" "))
	id, _ := strconv.ParseInt(string(digits), 10, 64)
	return -id
}

func (l *Loop) claim(owner int64) {
	l.owner.Store(owner)
	loopsByOwner.Store(owner, l)
	loopsLike(owner).Add(1)
}

func (l *Loop) disclaim() {
	owner := l.owner.Swap(0)
	loopsByOwner.Delete(owner)
	loopsLike(owner).Add(-1)
}

func loopsLike(owner int64) *atomic.Int64 {
	if owner < 0 {
		return &unlockedLoops
	}
	return &lockedLoops
}

// CurrentLoop returns the loop, of any group, that the caller is running on, or nil. It can cost
// microseconds, so it is for code that is about to wait, which a loop must never do.
func CurrentLoop() *Loop { return currentLoop() }

func currentLoop() *Loop {
	found, ok := loopsByOwner.Load(threadID())
	if !ok && unlockedLoops.Load() > 0 {
		found, _ = loopsByOwner.Load(goroutineOwner())
	}
	l, _ := found.(*Loop)
	return l
}

// InLoop reports whether the caller is running on l. It is for assertions: it can cost microseconds.
func (l *Loop) InLoop() bool {
	owner := l.owner.Load()
	return owner > 0 && owner == threadID() || owner < 0 && owner == goroutineOwner()
}

func (l *Loop) inLoop() bool { return l.InLoop() }

// check holds loop-only methods to their word, in builds that can afford it.
func (l *Loop) check() {
	if build.Checked && !l.InLoop() {
		panic("whorl: a Context or Pipeline was used off its loop; use the Channel, or Loop.Execute")
	}
}

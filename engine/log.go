package engine

import (
	"cmp"
	"errors"
	"log/slog"
	"sync"
	"time"
)

// Each message may be logged logBurst times in a logWindow, so that peers cannot fill a disk.
const (
	logBurst  = 10
	logWindow = 10 * time.Second
)

type limitedLog struct {
	logger *slog.Logger // nil for slog.Default

	mu     sync.Mutex
	quotas map[logTopic]logQuota
}

// A logTopic has a quota. Panics have their own, so that what peers provoke cannot hide a bug.
type logTopic struct {
	message string
	isPanic bool
}

type logQuota struct {
	since            time.Time
	used, suppressed int
}

func (l *limitedLog) report(message string, err error, attrs ...any) {
	p, isPanic := errors.AsType[*PanicError](err)
	suppressed, ok := l.admit(logTopic{message, isPanic})
	if !ok {
		return
	}
	attrs = append(attrs, "error", err)
	if isPanic {
		attrs = append(attrs, "stack", p.Stack)
	}
	if suppressed > 0 {
		attrs = append(attrs, "suppressed", suppressed)
	}
	cmp.Or(l.logger, slog.Default()).Error(message, attrs...)
}

func (l *limitedLog) admit(topic logTopic) (suppressed int, ok bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.quotas == nil {
		l.quotas = map[logTopic]logQuota{}
	}
	q := l.quotas[topic]
	if now := time.Now(); now.Sub(q.since) >= logWindow {
		suppressed, q = q.suppressed, logQuota{since: now}
	}
	if ok = q.used < logBurst; ok {
		q.used++
	} else {
		q.suppressed++
	}
	l.quotas[topic] = q
	return suppressed, ok
}

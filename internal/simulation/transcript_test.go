package simulation_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
)

const largestRecord = 100 << 10

// noise is text that any format can carry, and in which a slip of any size shows.
var noise = func() []byte {
	text, random := make([]byte, 4*largestRecord), rand.New(rand.NewPCG(1, 2))
	for i := range text {
		text[i] = 'a' + byte(random.IntN(26))
	}
	return text
}()

// A voice is a series of writes that the engine promises to keep in order. A record's first letter says
// whose it is.
type voice int

const (
	mainVoice  voice = iota // handlers, and one goroutine that takes turns with them
	asideVoice              // a goroutine that waits for room
	laneVoice               // offloaded work
	voices
)

// A record is a piece of the noise that one write carries.
type record struct {
	offset, size int
	owed         bool // a clean end of the stream must not come without it
	refused      bool // its write has failed
}

func (r *record) data() []byte { return noise[r.offset:][:r.size:r.size] }

// A transcript is what one party has written, and how much of it the other has read. Workers that have
// blocked run beside the loop, so it has a lock.
type transcript struct {
	mu      sync.Mutex
	said    [voices][]*record
	heard   [voices]int
	hearing voice
	rest    []byte // of the record that is being read
}

func (t *transcript) add(v voice, size int) *record {
	t.mu.Lock()
	defer t.mu.Unlock()
	offset := (len(t.said[v])*7919 + size) % (2 * largestRecord)
	r := &record{offset: offset + bytes.IndexByte(noise[offset:], 'a'+byte(v)), size: size}
	t.said[v] = append(t.said[v], r)
	return r
}

// conclude notes the result of a record's write.
func (t *transcript) conclude(r *record, err error, owed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	r.refused, r.owed = err != nil, r.owed || err == nil && owed
}

// hear takes bytes that were read. If whole is set, a record must end with them.
func (t *transcript) hear(data []byte, whole bool) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	for len(data) > 0 {
		if len(t.rest) == 0 {
			v := voice(data[0] - 'a')
			if v >= voices || t.heard[v] == len(t.said[v]) || t.said[v][t.heard[v]].refused {
				return fmt.Errorf("read %.20q, which was not written; records read %v", data, t.heard)
			}
			t.hearing, t.rest = v, t.said[v][t.heard[v]].data()
		}
		n := min(len(data), len(t.rest))
		if !bytes.Equal(data[:n], t.rest[:n]) {
			return fmt.Errorf("read %.20q in place of %.20q; records read %v", data, t.rest, t.heard)
		}
		if data, t.rest = data[n:], t.rest[n:]; len(t.rest) == 0 {
			t.heard[t.hearing]++
		}
	}
	if whole && len(t.rest) > 0 {
		return fmt.Errorf("a message lacks its last %d bytes", len(t.rest))
	}
	return nil
}

// missing says what is owed and has not been read. All that the voices in full have said is owed.
func (t *transcript) missing(full ...voice) (err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, v := range full {
		for _, r := range t.said[v] {
			r.owed = r.owed || !r.refused
		}
	}
	if len(t.rest) > 0 {
		err = fmt.Errorf("the last %d bytes of a record are missing", len(t.rest))
	}
	for v, said := range t.said {
		for i := t.heard[v]; i < len(said); i++ {
			if said[i].owed {
				return errors.Join(err, fmt.Errorf("voice %d: record %d of %d is missing", v, i, len(said)))
			}
		}
	}
	return err
}

func (t *transcript) count() (said, heard int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for v := range voices {
		said, heard = said+len(t.said[v]), heard+t.heard[v]
	}
	return said, heard
}

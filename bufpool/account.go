package bufpool

import "sync/atomic"

// A Ledger sums a set of accounts. The zero value is ready, and its methods are safe from any
// goroutine.
type Ledger struct {
	bytes   atomic.Int64
	tracker *tracker
}

// NewCheckedLedger returns a ledger whose accounts get the checks of a debug build in any build:
// their blocks are poisoned when freed, and [Ledger.Leaks] lists their buffers.
func NewCheckedLedger() *Ledger { return &Ledger{tracker: new(tracker)} }

// Bytes returns the total of the ledger's accounts.
func (l *Ledger) Bytes() int { return int(l.bytes.Load()) }

// Leaks lists the buffers that a checked ledger's accounts have yet to release.
func (l *Ledger) Leaks() []Leak { return l.tracker.leaks() }

// An Account counts the memory that is held on behalf of one party, such as a connection. A block
// counts once, by its full size, while any buffer that descends from the account holds it. A block
// that several accounts hold at once is charged to the first, until all have let go.
type Account struct {
	bytes  atomic.Int64
	ledger *Ledger
}

// Open enters a in l. Call it once, before the other methods; those are safe from any goroutine.
func (a *Account) Open(l *Ledger) { a.ledger = l }

// Bytes returns the memory that is charged to a.
func (a *Account) Bytes() int { return int(a.bytes.Load()) }

// Get is like the package's [Get], and charges the buffer to a.
func (a *Account) Get(size int) *Held {
	h := newHeld(a)
	h.Grow(size)
	return h
}

// Sponsor has a charged for whatever is held of b, or added to it, from now on. It is for the lender
// of b, who ends the charges with a nil a before reusing it.
func Sponsor(b *Buf, a *Account) {
	if b.payer = a; a == nil && b.claim == chargedClaim {
		b.claim = plainClaim
		b.block.dropCharge()
	}
}

func (a *Account) add(n int) {
	a.bytes.Add(int64(n))
	a.ledger.bytes.Add(int64(n))
}

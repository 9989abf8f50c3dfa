// Package bufpool provides pooled, reference-counted byte buffers.
//
// # Borrowing and holding
//
// A [*Buf] is borrowed: it is valid until the call that received it returns, and it has no
// Release to call by mistake. To keep its bytes, call [Buf.Hold] and later [Held.Release]. [Get]
// and [Wrap] also return a [*Held].
//
// Buffers that share memory never see each other's changes, because changing shared memory copies
// it first. In return, the slices that [Buf.Bytes] and [Buf.Next] return are read-only.
//
// One buffer belongs to one goroutine at a time, but any goroutine may take or release one, and
// neither takes a lock.
//
// # Memory
//
// Blocks come in powers of two from 64 B to 16 MiB; larger ones are not pooled. They are ordinary
// Go memory, so a forgotten Release leaves them to the collector and a stale slice never faults.
// On Linux, unused blocks of a page or more go back to the system within about two seconds.
//
// # Finding mistakes
//
// With the build tag whorldebug, freed blocks are filled with 0xDB, a second Release always
// panics, and every buffer that is not released is reported with the stack that took it: by
// [Leaks], and in the log once it is unreachable.
package bufpool

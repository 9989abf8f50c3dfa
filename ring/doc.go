// Package ring is io_uring for network event loops, in pure Go. It needs Linux 6.1 or later.
//
// A program takes an entry from [Ring.Next] and prepares an operation in it. It enters the
// kernel with [Ring.Submit], [Ring.Collect] or [Ring.Wait], reads the results in place with
// [Ring.Completions], and gives their slots back with [Ring.Advance]. None of these allocates.
//
// # One thread
//
// A ring belongs to the thread that created it. Call [runtime.LockOSThread] before [New], and use
// the ring, its entries and its buffer rings from that goroutine alone, up to and including
// [Ring.Close]. In return the kernel never interrupts the thread: it puts off the work of
// completing an operation until the thread calls Collect or Wait. To wake a waiting ring from
// elsewhere, keep a read or a poll armed on an eventfd.
//
// # Memory
//
// An entry holds addresses as integers, which the garbage collector does not follow. Keep whatever
// an operation points to referenced until its last completion, the one for which [CQE.More] is
// false, or until Close returns. Cancelling does not shorten that time. Such memory must not be
// on a goroutine's stack, because stacks move; the methods that take it see to that by making
// their argument escape, so pass long-lived memory to avoid an allocation.
//
// # Descriptors
//
// The kernel looks a descriptor up when the entry is submitted, and then holds the file until the
// operation ends. So do not close a descriptor that a queued entry names, and cancel a socket's
// operations before closing it, or its peer will see no FIN.
package ring

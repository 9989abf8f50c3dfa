package bufpool

import "golang.org/x/sys/unix"

// returnPages gives the system the pages that lie wholly inside mem. They stay mapped, and read as
// zeros afterwards.
func returnPages(mem []byte) {
	skip := int(-address(mem)) & (pageSize - 1)
	if whole := (len(mem) - skip) &^ (pageSize - 1); whole > 0 {
		_ = unix.Madvise(mem[skip:skip+whole], unix.MADV_DONTNEED) // fails for locked memory, which is meant to stay
	}
}

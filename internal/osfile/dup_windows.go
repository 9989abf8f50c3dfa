package osfile

import "golang.org/x/sys/windows"

func dupForReading(fd uintptr) (uintptr, error) {
	var duplicate windows.Handle
	self := windows.CurrentProcess()
	err := windows.DuplicateHandle(self, windows.Handle(fd), self, &duplicate, 0, false, windows.DUPLICATE_SAME_ACCESS)
	return uintptr(duplicate), err
}

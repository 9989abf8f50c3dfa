//go:build !unix

package sim

import "errors"

const readsFiles = false

func readFile(uintptr, []byte, int64) (int, error) { return 0, errors.ErrUnsupported }

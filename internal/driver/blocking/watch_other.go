//go:build !unix

package blocking

import (
	"errors"
	"net"
)

// awaitFailure cannot wait here, so a paused stream learns of a reset when it next reads or writes.
func awaitFailure(net.Conn) (failure, err error) { return nil, errors.ErrUnsupported }

// hungUp is not needed here: Windows reports a reset to every call.
func hungUp(net.Conn) bool { return false }

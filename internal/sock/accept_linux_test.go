package sock

import (
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"golang.org/x/sys/unix"
)

func TestAcceptSkipsFailedConnectionsButDoesNotSpin(t *testing.T) {
	for _, c := range []struct {
		failure error
		times   int
		want    error
	}{
		{unix.EPROTO, 3, nil},
		{os.NewSyscallError("accept4", unix.EHOSTUNREACH), 1, nil},
		{unix.EOPNOTSUPP, 1000, unix.EOPNOTSUPP},
		{unix.EMFILE, 1, unix.EMFILE},
		{unix.EAGAIN, 1, unix.EAGAIN},
	} {
		calls := 0
		_, err := AcceptSound(func() (int, error) {
			if calls++; calls <= c.times {
				return 0, c.failure
			}
			return calls, nil
		})
		assert.Equal(t, c.want, err, c.failure)
	}
}

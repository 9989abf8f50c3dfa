package ring

import (
	"testing"
	"unsafe"

	"github.com/stretchr/testify/assert"
)

// The expected numbers are sizeof and offsetof in <linux/io_uring.h>.
func TestLayoutMatchesTheKernel(t *testing.T) {
	var (
		s SQE
		c CQE
		p params
	)
	for _, field := range []struct {
		name      string
		got, want uintptr
	}{
		{"io_uring_sqe", unsafe.Sizeof(s), 64},
		{"io_uring_sqe.opcode", unsafe.Offsetof(s.op), 0},
		{"io_uring_sqe.flags", unsafe.Offsetof(s.flags), 1},
		{"io_uring_sqe.ioprio", unsafe.Offsetof(s.ioprio), 2},
		{"io_uring_sqe.fd", unsafe.Offsetof(s.fd), 4},
		{"io_uring_sqe.off", unsafe.Offsetof(s.offset), 8},
		{"io_uring_sqe.addr", unsafe.Offsetof(s.addr), 16},
		{"io_uring_sqe.len", unsafe.Offsetof(s.len), 24},
		{"io_uring_sqe.msg_flags", unsafe.Offsetof(s.opFlags), 28},
		{"io_uring_sqe.user_data", unsafe.Offsetof(s.userData), 32},
		{"io_uring_sqe.buf_group", unsafe.Offsetof(s.group), 40},

		{"io_uring_cqe", unsafe.Sizeof(c), 16},
		{"io_uring_cqe.user_data", unsafe.Offsetof(c.UserData), 0},
		{"io_uring_cqe.res", unsafe.Offsetof(c.Res), 8},
		{"io_uring_cqe.flags", unsafe.Offsetof(c.flags), 12},

		{"io_uring_params", unsafe.Sizeof(p), 120},
		{"io_uring_params.cq_entries", unsafe.Offsetof(p.cqEntries), 4},
		{"io_uring_params.flags", unsafe.Offsetof(p.flags), 8},
		{"io_uring_params.features", unsafe.Offsetof(p.features), 20},
		{"io_uring_params.sq_off", unsafe.Offsetof(p.sq), 40},
		{"io_uring_params.cq_off", unsafe.Offsetof(p.cq), 80},
		{"io_sqring_offsets.tail", unsafe.Offsetof(p.sq.tail), 4},
		{"io_sqring_offsets.flags", unsafe.Offsetof(p.sq.flags), 16},
		{"io_sqring_offsets.array", unsafe.Offsetof(p.sq.array), 24},
		{"io_cqring_offsets.tail", unsafe.Offsetof(p.cq.tail), 4},
		{"io_cqring_offsets.cqes", unsafe.Offsetof(p.cq.cqes), 20},

		{"__kernel_timespec", unsafe.Sizeof(timespec{}), 16},
		{"io_uring_getevents_arg", unsafe.Sizeof(waitArg{}), 24},
		{"io_uring_getevents_arg.ts", unsafe.Offsetof(waitArg{}.timeout), 16},
		{"io_uring_rsrc_update", unsafe.Sizeof(resourceUpdate{}), 16},
		{"io_uring_rsrc_update.data", unsafe.Offsetof(resourceUpdate{}.data), 8},
		{"io_uring_sync_cancel_reg", unsafe.Sizeof(syncCancel{}), 64},
		{"io_uring_sync_cancel_reg.flags", unsafe.Offsetof(syncCancel{}.flags), 12},
		{"io_uring_sync_cancel_reg.timeout", unsafe.Offsetof(syncCancel{}.timeout), 16},

		{"io_uring_buf_reg", unsafe.Sizeof(bufferRingArg{}), 40},
		{"io_uring_buf_reg.ring_entries", unsafe.Offsetof(bufferRingArg{}.entries), 8},
		{"io_uring_buf_reg.bgid", unsafe.Offsetof(bufferRingArg{}.group), 12},
		{"io_uring_buf", unsafe.Sizeof(bufferEntry{}), 16},
		{"io_uring_buf.len", unsafe.Offsetof(bufferEntry{}.len), 8},
		{"io_uring_buf.bid", unsafe.Offsetof(bufferEntry{}.id), 12},
		{"io_uring_buf_ring.tail", unsafe.Offsetof(bufferEntry{}.tail), 14},

		{"io_uring_probe.ops", unsafe.Offsetof(probeArg{}.ops), 16},
		{"io_uring_probe_op", unsafe.Sizeof(probeOp{}), 8},
		{"io_uring_probe_op.flags", unsafe.Offsetof(probeOp{}.flags), 2},
	} {
		assert.Equal(t, field.want, field.got, field.name)
	}
}

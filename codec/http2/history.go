package http2

import "slices"

// A history tells how streams came to be closed, as far as a fixed amount of memory can.
type history struct {
	resets    [16]uint32 // by the server
	next      uint8
	forgotten uint32 // the highest that has dropped out of resets

	skippedAfter, skippedBefore uint32 // around the last numbers that the client has left out
}

func (h *history) noteReset(id uint32) {
	slot := &h.resets[int(h.next)%len(h.resets)]
	h.forgotten, *slot = max(h.forgotten, *slot), id
	h.next++
}

// wasReset gives the client the benefit of the doubt.
func (h *history) wasReset(id uint32) bool {
	return id <= h.forgotten || slices.Contains(h.resets[:], id)
}

func (h *history) noteOpened(previous, id uint32) {
	if id > previous+2 {
		h.skippedAfter, h.skippedBefore = previous, id
	}
}

func (h *history) wasSkipped(id uint32) bool { return h.skippedAfter < id && id < h.skippedBefore }

package websocket

import (
	"encoding/binary"
	"math/bits"
)

// mask sets dst to src XOR the repeated key, whose low byte comes first. dst is src, or does not
// overlap it. It returns the key for the bytes that follow.
func mask(dst, src []byte, key uint32) uint32 {
	done := maskVectors(dst[:len(src)], src, key)
	return maskWords(dst[done:], src[done:], key)
}

// maskWords is mask in plain Go.
func maskWords(dst, src []byte, key uint32) uint32 {
	order := binary.LittleEndian
	wide := uint64(key)<<32 | uint64(key)
	for len(src) >= 32 && len(dst) >= 32 {
		order.PutUint64(dst, order.Uint64(src)^wide)
		order.PutUint64(dst[8:], order.Uint64(src[8:])^wide)
		order.PutUint64(dst[16:], order.Uint64(src[16:])^wide)
		order.PutUint64(dst[24:], order.Uint64(src[24:])^wide)
		dst, src = dst[32:], src[32:]
	}
	for len(src) >= 8 && len(dst) >= 8 {
		order.PutUint64(dst, order.Uint64(src)^wide)
		dst, src = dst[8:], src[8:]
	}
	for i, b := range src {
		dst[i] = b ^ byte(key)
		key = bits.RotateLeft32(key, -8)
	}
	return key
}

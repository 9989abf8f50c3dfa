//go:build !purego

package websocket

import "github.com/klauspost/cpuid/v2"

const vectorSize = 32

var hasAVX2 = cpuid.CPU.Has(cpuid.AVX2)

// maskVectors masks as many whole vectors as there are, and returns how many bytes that was.
func maskVectors(dst, src []byte, key uint32) int {
	n := len(src) &^ (vectorSize - 1)
	if n == 0 || !hasAVX2 {
		return 0
	}
	maskAVX2(&dst[0], &src[0], n, key)
	return n
}

// maskAVX2 needs n to be a multiple of vectorSize.
//
//go:noescape
func maskAVX2(dst, src *byte, n int, key uint32)

//go:build !amd64 || purego

package websocket

// maskVectors leaves all the bytes to maskWords.
func maskVectors(_, _ []byte, _ uint32) int { return 0 }

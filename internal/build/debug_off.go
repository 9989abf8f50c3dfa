//go:build !whorldebug

package build

// Debug reports whether the whorldebug build tag is set.
const Debug = false

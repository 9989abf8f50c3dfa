// Package build tells which checks this binary was built with.
package build

// Checked reports whether misuse that is too costly to look for in production, such as a call
// from the wrong goroutine, is detected.
const Checked = Debug || Race

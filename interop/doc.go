// Package interop tests Whorl against other people's clients and servers. It is a module of its own
// so that they stay out of users' builds.
package interop

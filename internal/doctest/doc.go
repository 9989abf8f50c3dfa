// Package doctest has the test that vets the Go code in README.md and docs/*.md.
//
// A block with a package clause is a whole file. Any other block is a fragment, of declarations or
// of statements, and its imports are found by name. The declarations of one page share a package.
// Statements run in a function that returns an error, need not use the variables that they declare,
// and have these in scope:
//
//	ctx      context.Context     g   *engine.Group
//	t        *testing.T          p   *engine.Pipeline
//	err      error               c   *engine.Context
//	setup    engine.Init         ch  *engine.Channel
//	handler  engine.Handler      b   *bufpool.Buf
package doctest

// Package frame cuts a stream into messages, and joins messages into a stream.
//
// A [Format] says how: [Lines], [Delimited], [Fixed], [Length] or [Varint]. [New] makes a handler
// of one:
//
//	p.AddLast(frame.New(frame.Lines{}), handler)
//
// The handlers after it get each message as a borrowed *[bufpool.Buf], at no allocation, and each
// write of theirs goes out as one frame. [Strings] turns the messages into strings, and [Log] shows
// what passes.
//
// # Bad input
//
// A message past the format's limit is an error that wraps [codec.ErrTooLong]. Where the frame has
// a length, that is as soon as the length has come. Input that ends inside a frame is an error that
// wraps [io.ErrUnexpectedEOF]. Limits apply to input only.
//
// If a handler deals with the error for a long line or delimited message, decoding goes on with the
// next one. After any other error there is no telling where a frame starts, and input is discarded.
package frame

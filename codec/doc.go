// Package codec turns bytes into messages and back. Its subpackages are ready-made protocols; this
// one is for writing your own.
//
// Most codecs are a pair of functions:
//
//	[DecodeBytes]     bytes to messages, inbound
//	[EncodeBytes]     messages to bytes, outbound
//	[DecodeMessages]  messages to messages, inbound
//	[EncodeMessages]  messages to messages, outbound
//
// A decoder that keeps state between messages, or passes on parts of one as they arrive, is a type
// that embeds [Stream].
//
// # Bad input
//
// A decoder's error goes to the pipeline's error handlers, after the messages that came before it.
// Nothing more of that stream is decoded. If no handler deals with the error, the replies to the
// earlier messages are sent and the connection is then reset.
package codec

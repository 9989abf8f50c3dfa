package http2

import (
	"encoding/binary"
	"fmt"
)

const (
	preface = "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

	frameHeadSize = 9
	// maxFrameSize is the protocol's default. It holds both ways, whatever the client would take,
	// since a frame is also a stream's turn on the connection.
	maxFrameSize  = 1 << 14
	defaultWindow = 1<<16 - 1
	maxWindow     = 1<<31 - 1
	maxStreamID   = 1<<31 - 1
)

type frameType uint8

const (
	dataFrame frameType = iota
	headersFrame
	priorityFrame
	resetFrame
	settingsFrame
	pushPromiseFrame
	pingFrame
	goAwayFrame
	windowUpdateFrame
	continuationFrame
)

type flags uint8

const (
	ack         flags = 0x01
	endStream   flags = 0x01
	endHeaders  flags = 0x04
	padded      flags = 0x08
	prioritized flags = 0x20
)

const (
	settingHeaderTableSize = iota + 1
	settingEnablePush
	settingMaxStreams
	settingInitialWindow
	settingMaxFrameSize
	settingMaxHeaderList

	settingSize  = 6
	prioritySize = 5
	pingSize     = 8
)

type frame struct {
	kind    frameType
	flags   flags
	id      uint32
	payload []byte
}

func (f *frame) has(flag flags) bool { return f.flags&flag != 0 }

// uint31 reads a stream's number or a window's increment, whose top bit is reserved.
func uint31(b []byte) uint32 { return binary.BigEndian.Uint32(b) &^ (1 << 31) }

// content returns the bounds of what a DATA or HEADERS frame has between its fixed fields and its padding.
func (f *frame) content() (from, to int, err error) {
	if f.has(padded) {
		from++
	}
	if f.kind == headersFrame && f.has(prioritized) {
		from += prioritySize
	}
	if to = len(f.payload); from > to {
		return 0, 0, errShortFrame
	}
	if f.has(padded) {
		if to -= int(f.payload[0]); from > to {
			return 0, 0, errPadding
		}
	}
	return from, to, nil
}

type errorCode uint32

const (
	noError errorCode = iota
	protocolError
	internalError
	flowControlError
	_
	streamClosed
	frameSizeError
	refusedStream
	cancel
	compressionError
	_
	enhanceYourCalm
	inadequateSecurity
)

// A violation is a fault of the client's. Returned as an error, it ends the connection.
type violation struct {
	code errorCode
	what string
}

func (v *violation) Error() string { return fmt.Sprintf("http2: %s (error code %d)", v.what, v.code) }

var (
	errShortFrame = &violation{frameSizeError, "a frame is too short for its flags"}
	errPadding    = &violation{protocolError, "a frame's padding is longer than the frame"}
)

package resp

import (
	"slices"
	"sync"

	"github.com/whorl-engine/whorl/bufpool"
	"github.com/whorl-engine/whorl/engine"
)

// keptElements is the most arguments, or values of a reply, for which room is kept between messages.
const keptElements = 1 << 10

// A Command is a request. One that a [Server] passes on is borrowed, and has at least its name;
// [Command.Hold] keeps it. A client can write the same Command again with other arguments.
type Command struct {
	// Args are the name and then the arguments. The bytes are read-only.
	Args [][]byte

	from  *engine.Context // pays for a copy
	upper [24]byte
}

// NewCommand returns a command for a client to write, with a copy of its name and arguments.
func NewCommand(args ...string) *Command {
	c := &Command{Args: make([][]byte, len(args))}
	for i, arg := range args {
		c.Args[i] = []byte(arg)
	}
	return c
}

// Name returns the name in upper case, read-only and valid until the next call. This allocates nothing:
//
//	switch string(cmd.Name()) {
//	case "GET":
func (c *Command) Name() []byte {
	if len(c.Args) == 0 {
		return nil
	}
	if !slices.ContainsFunc(c.Args[0], isLower) {
		return c.Args[0]
	}
	name := append(c.upper[:0], c.Args[0]...)
	for i, b := range name {
		if isLower(b) {
			name[i] -= 'a' - 'A'
		}
	}
	return name
}

func isLower(b byte) bool { return 'a' <= b && b <= 'z' }

// reset keeps no memory alive but a modest list of arguments.
func (c *Command) reset() {
	if clear(c.Args); cap(c.Args) > keptElements {
		c.Args = nil
	}
	c.Args = c.Args[:0]
}

// A HeldCommand is a command that its owner must release, once. Lend it out as &h.Command.
type HeldCommand struct {
	Command
	data *bufpool.Held
}

var heldCommands = sync.Pool{New: func() any { return new(HeldCommand) }}

// Hold returns a copy of the caller's own.
func (c *Command) Hold() *HeldCommand {
	size := 0
	for _, arg := range c.Args {
		size += len(arg)
	}
	h := heldCommands.Get().(*HeldCommand)
	if c.from != nil {
		h.data = c.from.Alloc(size)
	} else {
		h.data = bufpool.Get(size)
	}
	room := h.data.Spare(size)
	for _, arg := range c.Args {
		n := copy(room, arg)
		h.Args, room = append(h.Args, room[:n:n]), room[n:]
	}
	return h
}

// HoldMessage implements [engine.Reused].
func (c *Command) HoldMessage() engine.Held {
	const sliceSize = 24
	h := c.Hold()
	return engine.Held{Msg: &h.Command, Size: h.data.Footprint() + sliceSize*len(h.Args), Owner: h}
}

// Release gives the command back. Any goroutine may call it.
func (h *HeldCommand) Release() {
	if h.data == nil {
		panic("resp: command released twice")
	}
	h.data.Release()
	h.data = nil
	h.reset()
	heldCommands.Put(h)
}

package sim

// CarryEverything empties the wires as far as the receivers have room.
func (n *Network) CarryEverything() {
	for moved := true; moved; {
		n.locked(func() { moved = n.carryAll() })
	}
}

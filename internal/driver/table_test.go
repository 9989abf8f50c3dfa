package driver

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestTableKeepsValuesInPlace(t *testing.T) {
	var table Table[int]
	places := map[ID]*int{}
	for range 3 * pageSlots {
		id, value := table.Add()
		places[id] = value
	}
	require.Len(t, places, 3*pageSlots)
	for id, value := range places {
		require.Same(t, value, table.Get(id))
	}
}

func TestReusedSlotIsFreshAndHasANewID(t *testing.T) {
	var table Table[int]
	old, value := table.Add()
	*value = 1
	table.Remove(old)
	require.Nil(t, table.Get(old))
	id, value := table.Add()
	require.Equal(t, old.Slot, id.Slot)
	require.Zero(t, *value)
	require.Nil(t, table.Get(old))
}

func TestGenerationWrapsWithinAToken(t *testing.T) {
	var table Table[int]
	id, _ := table.Add()
	table.Remove(id)
	table.at(id.Slot).generation = 1<<GenerationBits - 2
	for range 3 {
		id, _ = table.Add()
		require.NotZero(t, id)
		require.Equal(t, id, FromToken(id.Token()|0xF<<60))
		table.Remove(id)
	}
}

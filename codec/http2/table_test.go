package http2

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/net/http2/hpack"
	"pgregory.net/rapid"
)

func newDecoder() *decoder { return &decoder{table{capacity: tableSize}} }

func pairs(list *fieldList) (all []string) {
	for _, f := range list.fields {
		all = append(all, string(f.name), string(f.value))
	}
	return all
}

func theirPairs(fields []hpack.HeaderField) (all []string) {
	for _, f := range fields {
		all = append(all, f.Name, f.Value)
	}
	return all
}

// Few names and values, of sizes on both sides of each limit, make for hits and evictions.
func drawFields(t *rapid.T) (fields []string) {
	for range rapid.IntRange(1, 12).Draw(t, "fields") {
		name := rapid.SampledFrom([]string{"a", "date", "set-cookie", "etag", strings.Repeat("n", 200)}).Draw(t, "name")
		length := rapid.SampledFrom([]int{0, 1, 126, 127, 300, 900, 2000, 5000}).Draw(t, "length")
		fields = append(fields, name, strings.Repeat(rapid.SampledFrom([]string{"a", "b", "\xff"}).Draw(t, "byte"), length))
	}
	return fields
}

var tableSizes = rapid.SampledFrom([]uint32{0, 40, 1000, tableSize, tableSize, tableSize})

func TestDecoderReadsWhatPackageHpackWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var theirs script
		var list fieldList
		ours := newDecoder()
		for range 20 {
			fields := drawFields(t)
			require.NoError(t, ours.decode([]byte(theirs.block(fields...)), &list, 1<<20))
			require.Equal(t, fields, pairs(&list))
			theirs.encoder.SetMaxDynamicTableSize(tableSizes.Draw(t, "size"))
		}
	})
}

func TestPackageHpackReadsWhatEncoderWrites(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		ours, theirs := encoder{table: table{capacity: tableSize}}, hpack.NewDecoder(tableSize, nil)
		for range 20 {
			fields, block := drawFields(t), ours.begin(nil)
			for i := 0; i < len(fields); i += 2 {
				block = ours.appendField(block, bytes.ToUpper([]byte(fields[i])), []byte(fields[i+1]))
			}
			got, err := theirs.DecodeFull(block)
			require.NoError(t, err)
			require.Equal(t, fields, theirPairs(got))
			for _, f := range got {
				require.Equal(t, f.Name == "set-cookie", f.Sensitive)
			}
			size := tableSizes.Draw(t, "size")
			ours.limit(size)
			theirs.SetAllowedMaxDynamicTableSize(size)
		}
	})
}

func TestEncoderTellsOfTheSmallestTableSize(t *testing.T) {
	e := encoder{table: table{capacity: tableSize}}
	e.limit(0)
	e.limit(1 << 20)
	require.Equal(t, "\x20\x3f\xe1\x1f", string(e.begin(nil)))
	require.Empty(t, e.begin(nil))
}

// FuzzDecoder decodes two blocks, as package hpack does. That takes longer numbers and misplaced
// table sizes too, and at times refuses a second table size.
func FuzzDecoder(f *testing.F) {
	var s script
	f.Add([]byte(s.block(headOf("PUT", "/a", "x", "y")...)), []byte(s.block(headOf("PUT", "/b", "x", "y")...)))
	f.Add([]byte("\x3f\x09\x40\x01a\x01b"), []byte("\x7e\x01c\xbe"))
	f.Fuzz(func(t *testing.T, first, second []byte) {
		var list fieldList
		ours, theirs := newDecoder(), hpack.NewDecoder(tableSize, nil)
		for _, block := range [][]byte{first, second} {
			err := ours.decode(block, &list, 1<<30)
			want, theirErr := theirs.DecodeFull(block)
			if theirErr != nil && err == nil {
				require.ErrorContains(t, theirErr, "size update")
			}
			if theirErr == nil && err != nil {
				require.Contains(t, []error{errBadBlock, errBadTableSize}, err)
			}
			if err != nil || theirErr != nil {
				return
			}
			require.Equal(t, theirPairs(want), pairs(&list))
		}
	})
}

package bufpool_test

import (
	"encoding/binary"
	"fmt"
	"os"

	"github.com/whorl-engine/whorl/bufpool"
)

func Example() {
	b := bufpool.Get(64)
	defer b.Release()
	b.WriteUint16(binary.BigEndian, 5)
	_, _ = b.WriteString("hello, and more")

	length, _ := b.ReadUint16(binary.BigEndian)
	body, _ := b.Next(int(length))
	fmt.Printf("%s; %d bytes left\n", body, b.Len())
	// Output: hello; 10 bytes left
}

func ExampleBuf_Hold() {
	b := bufpool.Get(64)
	_, _ = b.WriteString("first")
	kept := b.Hold()
	defer kept.Release()

	b.Mutable()[0] = 'F'
	fmt.Println(b, kept)
	b.Release()
	fmt.Println(kept)
	// Output:
	// First first
	// first
}

func ExampleBuf_Slice() {
	b := bufpool.Wrap([]byte("Host: example.com\r\n"), nil)
	defer b.Release()
	value := b.Slice(b.IndexByte(' ')+1, b.Index([]byte("\r\n")))
	defer value.Release()
	fmt.Println(value)
	// Output: example.com
}

func ExampleBuf_Spare() {
	b := bufpool.Get(0)
	defer b.Release()
	b.Commit(binary.PutUvarint(b.Spare(binary.MaxVarintLen64), 300))
	fmt.Printf("% x\n", b.Bytes())
	// Output: ac 02
}

func ExampleWrap() {
	b := bufpool.Wrap(make([]byte, 1<<20), func() { fmt.Println("the slice is free again") })
	kept := b.Hold()
	b.Release()
	fmt.Println("one reference left")
	kept.Release()
	// Output:
	// one reference left
	// the slice is free again
}

func ExampleView() {
	b := bufpool.Wrap([]byte("one\ntwo\nthr"), nil)
	defer b.Release()
	var line bufpool.View
	for end := b.IndexByte('\n'); end >= 0; end = b.IndexByte('\n') {
		fmt.Println(line.Of(&b.Buf, 0, end))
		line.Clear()
		b.Discard(end + 1)
	}
	// Output:
	// one
	// two
}

func ExampleComposite() {
	body := bufpool.Wrap([]byte("hello\n"), nil)
	var reply bufpool.Composite
	defer reply.Reset()
	fmt.Fprintf(&reply, "%d bytes: ", body.Len())
	reply.Append(&body.Buf)
	body.Release()

	if _, err := reply.WriteTo(os.Stdout); err != nil {
		fmt.Println(err)
	}
	// Output: 6 bytes: hello
}

func ExampleNewCheckedLedger() {
	ledger := bufpool.NewCheckedLedger()
	var connection bufpool.Account
	connection.Open(ledger)

	b := connection.Get(1000)
	fmt.Println("bytes:", connection.Bytes(), "unreleased:", len(ledger.Leaks()))
	b.Release()
	fmt.Println("bytes:", connection.Bytes(), "unreleased:", len(ledger.Leaks()))
	// Output:
	// bytes: 1024 unreleased: 1
	// bytes: 0 unreleased: 0
}

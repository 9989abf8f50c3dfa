package epoll_test

import (
	"fmt"
	"log"
	"os"
	"time"

	"github.com/whorl-engine/whorl/epoll"
)

func Example() {
	poller, err := epoll.New()
	if err != nil {
		log.Fatal(err)
	}
	defer poller.Close()

	reader, writer, err := os.Pipe()
	if err != nil {
		log.Fatal(err)
	}
	defer reader.Close()
	defer writer.Close()

	const token = 42
	if err := poller.Add(int(reader.Fd()), token, epoll.In|epoll.Edge); err != nil {
		log.Fatal(err)
	}
	fmt.Fprint(writer, "hello")

	events := make([]epoll.Event, 64)
	n, err := poller.Wait(events, 250*time.Microsecond)
	if err != nil {
		log.Fatal(err)
	}
	for _, event := range events[:n] {
		fmt.Println("token", event.Token(), "readable:", event.Flags()&epoll.In != 0)
	}
	// Output: token 42 readable: true
}

package mpsc

import (
	"fmt"
	"runtime"
	"sync"
	"testing"
)

const benchSize = 1024

func BenchmarkTransfer(b *testing.B) {
	for _, producers := range []int{1, 2, 4, 8} {
		b.Run(fmt.Sprintf("queue/producers=%d", producers), func(b *testing.B) {
			q := New[int](benchSize)
			transfer(b, producers, func(v int) { q.Push(v) }, func() {
				for _, ok := q.Pop(); !ok; _, ok = q.Pop() {
					runtime.Gosched()
				}
			})
		})
		b.Run(fmt.Sprintf("channel/producers=%d", producers), func(b *testing.B) {
			c := make(chan int, benchSize)
			transfer(b, producers, func(v int) { c <- v }, func() { <-c })
		})
	}
}

func transfer(b *testing.B, producers int, send func(int), receive func()) {
	b.ReportAllocs()
	var running sync.WaitGroup
	for p := range producers {
		running.Go(func() {
			for i := p; i < b.N; i += producers {
				send(i)
			}
		})
	}
	for range b.N {
		receive()
	}
	running.Wait()
}

//go:build unix

package interop

import (
	"errors"
	"fmt"
	"net"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

// BenchmarkRedisClient compares the CPU time of our client with that of redis-benchmark, which is
// hiredis on epoll, for GETs from a real server.
func BenchmarkRedisClient(b *testing.B) {
	address := startRedis(b, nil)
	host, port, _ := net.SplitHostPort(address)
	for _, work := range []struct{ conns, depth, size, rounds int }{{64, 16, 3, 200}, {64, 1, 3, 300}, {16, 1, 256 << 10, 100}} {
		const key = "key:__rand_int__" // redis-benchmark's
		requests := work.conns * work.depth * work.rounds
		converse := func(b *testing.B, g *engine.Group, conns, depth, rounds int, cmd *resp.Command) {
			var channels []*engine.Channel
			for range conns {
				channels = append(channels, dialRedis(b, g, address, nil, &redisRepeater{cmd: cmd, depth: depth, left: depth * rounds}))
			}
			for _, ch := range channels {
				testbed.Await(b, ch.Closed())
			}
		}
		b.Run(fmt.Sprintf("depth=%d/size=%d", work.depth, work.size), func(b *testing.B) {
			g := testbed.New(b, engine.Auto, "tcp").Group(engine.Config{})
			converse(b, g, 1, 1, 1, resp.NewCommand("SET", key, strings.Repeat("x", work.size)))
			var ours, theirs time.Duration
			for b.Loop() {
				before := processCPUTime(b)
				converse(b, g, work.conns, work.depth, work.rounds, resp.NewCommand("GET", key))
				ours += processCPUTime(b) - before
				peer := exec.Command(program(b, "redis-benchmark", installRedis), "-h", host, "-p", port, "-t", "get", "--csv",
					"-c", strconv.Itoa(work.conns), "-P", strconv.Itoa(work.depth), "-n", strconv.Itoa(requests))
				require.NoError(b, peer.Run())
				theirs += peer.ProcessState.UserTime() + peer.ProcessState.SystemTime()
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(ours)/float64(b.N*requests), "cpu-ns/req")
			b.ReportMetric(float64(theirs)/float64(b.N*requests), "peer-cpu-ns/req")
		})
	}
}

func processCPUTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

// A redisRepeater sends a command depth at a time, and closes when no reply is left to come.
type redisRepeater struct {
	cmd         *resp.Command
	depth, left int
}

func (r *redisRepeater) OnOpen(c *engine.Context) (err error) {
	for i := 0; i < r.depth && err == nil; i++ {
		err = c.Write(r.cmd)
	}
	return err
}

func (r *redisRepeater) OnRead(c *engine.Context, msg any) error {
	switch r.left--; {
	case len(msg.(*resp.Value).Bytes()) == 0 || msg.(*resp.Value).Kind() == resp.KindError:
		return errors.New("a wrong reply: " + msg.(*resp.Value).String())
	case r.left == 0:
		c.SkipLinger()
		return c.Close()
	case r.left%r.depth == 0:
		return r.OnOpen(c)
	}
	return nil
}

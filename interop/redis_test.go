package interop

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/codec/tlscodec"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
	"github.com/whorl-engine/whorl/internal/testcert"
)

const installRedis = "apt-get install redis-server redis-tools"

// startRedis starts a redis-server that stores nothing. With a certificate it speaks only TLS.
func startRedis(t testing.TB, cert *testcert.Cert) (address string) {
	path, address := program(t, "redis-server", installRedis), freeAddress(t)
	host, port, _ := net.SplitHostPort(address)
	args := []string{"--bind", host, "--save", "", "--dir", t.TempDir(), "--enable-debug-command", "local", "--port", port}
	if cert != nil {
		args = append(args, "--port", "0", "--tls-port", port, "--tls-auth-clients", "no",
			"--tls-cert-file", writeTemp(t, "cert.pem", string(cert.CertPEM)), "--tls-key-file", writeTemp(t, "key.pem", string(cert.KeyPEM)))
	}
	return startServer(t, address, path, args...).Addr
}

// redisCLI returns what redis-cli prints for input.
func redisCLI(t *testing.T, address, input string, args ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	host, port, _ := net.SplitHostPort(address)
	cmd := exec.CommandContext(ctx, program(t, "redis-cli", installRedis), append([]string{"-h", host, "-p", port}, args...)...)
	cmd.Stdin = strings.NewReader(input)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%.1000s", output)
	return string(output)
}

func plainAndUnderTLS(t *testing.T, test func(*testing.T, *testcert.Cert)) {
	t.Run("plain", func(t *testing.T) { test(t, nil) })
	t.Run("tls", func(t *testing.T) { test(t, testcert.New()) })
}

// redisScript is inline commands, in which Redis and the example must agree to the byte.
const redisScript = `PING
ping "two words"
PING a b
Echo "\x00\r\n\xzz"
echo 'it\'s \n'
echo a"b c"
ECHO
GET missing
SET k v
get k
GET k k
SET k
SET k v EX
SET k v FOR 1
SET k v EX 1 PX 1
SET k v EX x
SET k v EX 0
SET k v PX -1
SET k v EX 9223372036854775807
SET k "" ex 1000
GET k
INCR k
INCR n
INCR n
GET n
SET n 9223372036854775806 px 1000000
INCR n
INCR n
SET n -1
INCR n
INCRBY n 0
INCRBY n -9223372036854775808
INCRBY n -1
INCRBY n x
INCRBY n
HELLO 4
SET n 01
INCR n
SET n +1
INCR n
SET n " 1"
INCR n
DEL
DEL k n k missing
GET k

`

func converseInRESP(t *testing.T, address, input string) string {
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	defer conn.Close()
	require.NoError(t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, err = io.WriteString(conn, input)
	require.NoError(t, err)
	output, err := io.ReadAll(conn)
	require.NoError(t, err)
	return string(output)
}

func TestKVAnswersAsRedisDoes(t *testing.T) {
	redis := startRedis(t, nil)
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		kv := startExample(t, "kv", backend)
		for _, script := range []string{redisScript + "QUIT\nPING\n", "PING\nECHO \"open\nPING\n"} {
			assert.Equal(t, converseInRESP(t, redis, script), converseInRESP(t, kv.Addr, script))
		}
	})
}

func TestKVServesRedisCLI(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		kv := startExample(t, "kv", backend).Addr
		assert.Equal(t, "OK\n(error) ERR unknown command 'nonsense'\n(integer) 42\n(nil)\n",
			redisCLI(t, kv, "SET n 41\nnonsense\nINCR n\nGET none\n", "--no-raw"))
		assert.Equal(t, "(nil)\n\"42\"\n", redisCLI(t, kv, "GET none\nGET n\n", "--no-raw", "-3"))

		large := strings.Repeat("0123456789\r\n", 1<<18)
		assert.Equal(t, "OK\n", redisCLI(t, kv, large, "-x", "SET", "large"))
		assert.True(t, redisCLI(t, kv, "", "GET", "large") == large+"\n")
		assert.Contains(t, redisCLI(t, kv, strings.Repeat("INCR n\r\n", 50_000), "--pipe"), "errors: 0, replies: 50000")

		// This is more, each way, than the sockets hold, and all is sent before anything is read.
		value := strings.Repeat("x", 1000)
		replies := converseInRESP(t, kv, strings.Repeat("ECHO "+value+"\n", 20_000)+"QUIT\n")
		assert.True(t, replies == strings.Repeat("$1000\r\n"+value+"\r\n", 20_000)+"+OK\r\n")
	})
}

// redisTypes are the replies of Redis's DEBUG PROTOCOL, but for those that redis-cli 7.0 cannot read.
var redisTypes = map[string]resp.Value{
	"string": resp.BulkString("Hello World"), "integer": resp.Int(12345), "null": resp.Null(),
	"true": resp.Bool(true), "false": resp.Bool(false), "verbatim": resp.Verbatim("txt", "This is a verbatim\nstring"),
	"array": resp.Array(resp.Int(0), resp.Int(1), resp.Int(2)), "set": resp.Set(resp.Int(0), resp.Int(1), resp.Int(2)),
	"map": resp.Map(resp.Int(0), resp.Bool(false), resp.Int(1), resp.Bool(true), resp.Int(2), resp.Bool(false)),
}

var imitateRedis = engine.OnRead(func(c *engine.Context, cmd *resp.Command) error {
	switch string(cmd.Name()) {
	case "HELLO":
		if err := c.Write(resp.RESP3); err != nil {
			return err
		}
		return resp.Write(c, resp.Map(resp.BulkString("proto"), resp.Int(3)))
	case "DEBUG":
		return resp.Write(c, redisTypes[string(cmd.Args[2])])
	}
	return resp.Write(c, resp.Error("ERR unknown command"))
})

func TestRedisCLIReadsEachType(t *testing.T) {
	var script string
	for name := range redisTypes {
		script += "DEBUG PROTOCOL " + name + "\n"
	}
	redis := startRedis(t, nil)
	for _, version := range []string{"-2", "-3"} {
		want := redisCLI(t, redis, script, "--no-raw", version)
		plainAndUnderTLS(t, func(t *testing.T, cert *testcert.Cert) {
			args := []string{"--no-raw", version}
			if cert != nil {
				args = append(args, "--tls", "--cacert", writeTemp(t, "cert.pem", string(cert.CertPEM)))
			}
			testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
				server := b.Serve(func(p *engine.Pipeline) {
					if cert != nil {
						p.AddLast(tlscodec.Server(cert.Server(), nil))
					}
					p.AddLast(resp.Server(nil), imitateRedis)
				})
				assert.Equal(t, want, redisCLI(t, server.Addr().String(), script, args...))
			})
		})
	}
}

// A redisClient is our client, with its replies in a queue.
type redisClient struct {
	t       *testing.T
	channel *engine.Channel
	replies chan resp.Value
}

func dialRedis(t testing.TB, g *engine.Group, address string, secure *tls.Config, handlers ...engine.Handler) *engine.Channel {
	return testbed.Await(t, g.Dial(context.Background(), "tcp", address, func(p *engine.Pipeline) {
		if secure != nil {
			p.AddLast(tlscodec.Client(secure, nil))
		}
		p.AddLast(resp.Client(nil))
		p.AddLast(handlers...)
	}, nil))
}

func newRedisClient(t *testing.T, g *engine.Group, address string, cert *testcert.Cert) *redisClient {
	var secure *tls.Config
	if cert != nil {
		secure = cert.Client()
	}
	r := &redisClient{t: t, replies: make(chan resp.Value, 1000)}
	r.channel = dialRedis(t, g, address, secure, engine.OnRead(func(_ *engine.Context, v *resp.Value) error {
		r.replies <- v.Hold()
		return nil
	}))
	return r
}

func (r *redisClient) send(args ...string) {
	require.NoError(r.t, r.channel.Write(resp.NewCommand(args...)))
}
func (r *redisClient) next() resp.Value { return testbed.Receive(r.t, r.replies) }

func (r *redisClient) ask(args ...string) resp.Value {
	r.send(args...)
	return r.next()
}

func TestClientAgainstRedis(t *testing.T) {
	plainAndUnderTLS(t, func(t *testing.T, cert *testcert.Cert) {
		address := startRedis(t, cert)
		testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
			g := b.Group(engine.Config{})
			r := newRedisClient(t, g, address, cert)
			assert.Equal(t, "OK", r.ask("FLUSHALL").String())
			assert.ErrorContains(t, r.ask("nonsense").Err(), "unknown command")
			assert.Equal(t, resp.KindNull, r.ask("GET", "none").Kind())
			for range 1000 {
				r.send("INCR", "n")
			}
			for i := range int64(1000) {
				require.Equal(t, i+1, r.next().Int())
			}
			large := strings.Repeat("\x00\r\n$", 1<<19)
			r.ask("SET", "large", large)
			assert.True(t, r.ask("GET", "large").String() == large)
			assert.Greater(t, len(r.ask("COMMAND", "DOCS").Elements()), 200) // the deepest reply that Redis has

			assert.Equal(t, resp.KindMap, r.ask("HELLO", "3").Kind())
			for name, want := range redisTypes {
				got := r.ask("DEBUG", "PROTOCOL", name)
				assert.Equal(t, fmt.Sprint(want.Kind(), want), fmt.Sprint(got.Kind(), got), name)
			}
			assert.InDelta(t, 3.141, r.ask("DEBUG", "PROTOCOL", "double").Float(), 0.001)
			assert.Equal(t, "1234567999999999999999999999999999999", r.ask("DEBUG", "PROTOCOL", "bignum").String())
			assert.Equal(t, "[key-popularity [key:123 90]]", fmt.Sprint(r.ask("DEBUG", "PROTOCOL", "attrib").Attributes()))

			assert.Equal(t, resp.KindPush, r.ask("SUBSCRIBE", t.Name()).Kind())
			newRedisClient(t, g, address, cert).ask("PUBLISH", t.Name(), "news")
			assert.Equal(t, "[message "+t.Name()+" news]", r.next().String())
			assert.Equal(t, "OK", r.ask("QUIT").String())
			_, _ = testbed.Outcome(t, r.channel.Closed()) // Redis has closed, and may reset at our close_notify
		})
	})
}

package resp_test

import (
	"fmt"
	"io"
	"math"
	"math/big"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/engine/enginetest"
	"github.com/whorl-engine/whorl/internal/testbed"
)

var tight = &resp.Limits{MaxSize: 96, MaxElements: 8, MaxDepth: 3, MaxInline: 48}

// repeat answers a command with its words.
var repeat = engine.OnRead(func(c *engine.Context, cmd *resp.Command) error {
	return resp.Write(c, resp.Simple(fmt.Sprintf("%q", cmd.Args)))
})

func words(args ...string) string { return fmt.Sprintf("+%q\r\n", args) }

// serve returns what a server answers to pieces and EOF.
func serve(t enginetest.TB, pieces ...string) string {
	ch := enginetest.New(t, resp.Server(tight), repeat)
	defer ch.Finish()
	ch.Feed(pieces...)
	if ch.EndInput(); !ch.Closed() || ch.Err() != nil {
		t.Errorf("the channel did not close cleanly: %v", ch.Err())
	}
	return ch.Written()
}

var commands = map[string]string{
	"*1\r\n$4\r\nPING\r\n":                              words("PING"),
	"*3\r\n$3\r\nSET\r\n$0\r\n\r\n$5\r\n\r\n\x00$*\r\n": words("SET", "", "\r\n\x00$*"),
	"*0\r\n*-1\r\n\r\n\n \t\r\na\r\n":                   words("a"),
	"a  b\tc \r\n*1\r\n$1\r\nd\r\ne\n":                  words("a", "b", "c") + words("d") + words("e"),
	`a "b c" '' x"y z"` + "\n":                          words("a", "b c", "", "xy z"),
	`"\x41\xzz\n\"\\\q" '\n\'"'` + "\n":                 words("Axzz\n\"\\q", `\n'"`),
	strings.Repeat("a", 47) + "\n":                      words(strings.Repeat("a", 47)),
	"*1\r\n$85\r\n" + strings.Repeat("a", 85) + "\r\n":  words(strings.Repeat("a", 85)),
}

func TestCommandsUnderEverySplit(t *testing.T) {
	for input, want := range commands {
		for pieces := range enginetest.Splits(input + input) {
			require.Equal(t, want+want, serve(t, pieces...), "%q", pieces)
		}
	}
}

var badCommands = map[string]string{
	"*x":                            "a length is not a number",
	"*-2":                           "a length is not a number",
	"*?\r\n":                        "a command needs a length",
	"*1\n$":                         "CRLF is missing after a length",
	"*1\r\r":                        "CRLF is missing after a length",
	"*18446744073709551617":         "CRLF is missing after a length",
	"*1\r\n\r":                      `an argument starts with "\r" and not with '$'`,
	"*1\r\n*1\r\n":                  `an argument starts with "*" and not with '$'`,
	"*1\r\n$-1\r\n":                 "an argument needs a length",
	"*1\r\n$1\r\nabc":               "CRLF is missing after a string",
	"*9\r\n":                        "a command is past the limit of 8 arguments",
	"a a a a a a a a a\n":           "a command is past the limit of 8 arguments",
	"*1\r\n$86\r\n":                 "a command is past the limit of 96 bytes",
	"*1\r\n$999999999999999999\r\n": "a command is past the limit of 96 bytes",
	strings.Repeat("a", 48):         "an inline command is past the limit of 48 bytes",
	"\"a\n":                         "unbalanced quotes in request",
	"Host: localhost\r\n":           "this is an HTTP request",
	"'a'b\n":                        "unbalanced quotes in request",
	"\"a\\\n":                       "unbalanced quotes in request",
}

// Each bad input is the shortest that shows the fault, so it is refused without waiting for more.
func TestBadCommandGetsAnErrorAndAClose(t *testing.T) {
	for input, reason := range badCommands {
		want := words("first") + "-ERR Protocol error: " + reason + "\r\n"
		for pieces := range enginetest.Splits("first\n" + input) {
			ch := enginetest.New(t, resp.Server(tight), repeat)
			ch.Feed(pieces...)
			require.Equal(t, want, ch.Written(), "%q", pieces)
			require.True(t, ch.OutputEnded())
			require.Contains(t, ch.Log(), "resp: ")
			ch.Finish()
		}
		assert.Equal(t, want, serve(t, "first\n"+input+"\r\nignored\r\n"))
	}
}

func TestInputEndsInsideACommand(t *testing.T) {
	assert.Equal(t, words("a")+"-ERR Protocol error: the input ended inside a command\r\n", serve(t, "a\n*1\r\n$3\r\nb"))
}

func TestProtocolErrorWaitsForOffloadedReplies(t *testing.T) {
	testbed.Backends(t, func(t *testing.T, b *testbed.Bed) {
		work := engine.Offload(nil, func(w *engine.Work, cmd *resp.Command) error { return w.Write(resp.Bulk(cmd.Args[1])) })
		conn := b.Dial(b.Serve(func(p *engine.Pipeline) { p.AddLast(resp.Server(nil), work) }))
		var input, want strings.Builder
		for i := 100; i < 600; i++ {
			fmt.Fprintf(&input, "ECHO %d\r\n", i)
			fmt.Fprintf(&want, "$3\r\n%d\r\n", i)
		}
		_, err := io.WriteString(conn, input.String()+"*x\r\nECHO never\r\n")
		require.NoError(t, err)
		got, err := io.ReadAll(conn)
		require.NoError(t, err)
		assert.Equal(t, want.String()+"-ERR Protocol error: a length is not a number\r\n", string(got))
	})
}

func TestDecodingStopsForAClientThatDoesNotRead(t *testing.T) {
	answered, value := 0, make([]byte, 100_000)
	ch := enginetest.New(t, resp.Server(nil), engine.OnRead(func(c *engine.Context, _ *resp.Command) error {
		answered++
		return resp.Write(c, resp.Bulk(value))
	}))
	ch.Stall()
	ch.Feed(strings.Repeat("GET\n", 20) + "*x")
	assert.Equal(t, 1, answered)
	ch.Resume()
	assert.Equal(t, 20, strings.Count(ch.Written(), "$100000\r\n"))
	assert.True(t, ch.OutputEnded())
}

func TestName(t *testing.T) {
	long := strings.Repeat("x", 100)
	for name, want := range map[string]string{"gEt": "GET", "`az{é": "`AZ{é", long: strings.ToUpper(long)} {
		cmd := resp.NewCommand(name)
		assert.Equal(t, want, string(cmd.Name()))
		assert.Equal(t, name, string(cmd.Args[0]))
	}
	assert.Empty(t, resp.NewCommand().Name())
}

func encode(t *testing.T, msgs ...any) string {
	ch := enginetest.New(t, resp.Server(nil))
	defer ch.Finish()
	require.NoError(t, ch.Write(msgs...))
	return ch.Written()
}

func TestEncoding(t *testing.T) {
	one, two, long := resp.Int(1), resp.BulkString("two"), strings.Repeat("x", 20_000)
	for _, c := range []struct {
		value  resp.Value
		v2, v3 string // with a space for each CRLF; v3 is empty if it is the same
	}{
		{resp.Value{}, "$-1 ", "_ "},
		{resp.NullArray(), "*-1 ", "_ "},
		{resp.Simple("OK"), "+OK ", ""},
		{resp.Errorf("ERR%d", 1), "-ERR1 ", ""},
		{resp.Int(math.MinInt64), ":-9223372036854775808 ", ""},
		{resp.Int(10), ":10 ", ""},
		{resp.Bulk(nil), "$0  ", ""},
		{resp.Array(resp.Bulk([]byte(long)), resp.BulkString(long), one), "*3 $20000 " + long + " $20000 " + long + " :1 ", ""},
		{resp.Bool(true), ":1 ", "#t "},
		{resp.Bool(false), ":0 ", "#f "},
		{resp.Double(1234567.5), "$9 1234567.5 ", ",1234567.5 "},
		{resp.Double(1e300), "$6 1e+300 ", ",1e+300 "},
		{resp.Double(math.Inf(-1)), "$4 -inf ", ",-inf "},
		{resp.Double(math.NaN()), "$3 nan ", ",nan "},
		{resp.BigNumber(new(big.Int).Lsh(big.NewInt(-1), 64)), "$21 -18446744073709551616 ", "(-18446744073709551616 "},
		{resp.Verbatim("txt", "hi"), "$2 hi ", "=6 txt:hi "},
		{resp.Array(), "*0 ", ""},
		{resp.Map(one, resp.Set(two)), "*2 :1 *1 $3 two ", "%1 :1 ~1 $3 two "},
		{resp.Push(one), "*1 :1 ", ">1 :1 "},
		{one.WithAttributes(two, one), ":1 ", "|1 $3 two :1 :1 "},
	} {
		if c.v3 == "" {
			c.v3 = c.v2
		}
		assert.Equal(t, wire(c.v2+c.v3+c.v2), encode(t, c.value, resp.RESP3, &c.value, resp.RESP2, c.value))
	}
}

func wire(s string) string { return strings.ReplaceAll(s, " ", "\r\n") }

func TestTextCannotBreakTheFraming(t *testing.T) {
	for _, protocol := range []resp.Protocol{resp.RESP2, resp.RESP3} {
		assert.Equal(t, "+a  +b c\r\n-ERR   :1 \r\n", encode(t, protocol, resp.Simple("a\r\n+b\nc"), resp.Error("ERR \r\n:1\r")))
	}
}

func TestUnwritableMessageFailsTheChannel(t *testing.T) {
	for reason, msg := range map[string]any{
		"key without a value": resp.Array(resp.Map(resp.Null())),
		"three bytes":         resp.Verbatim("t", ""),
		"no version 4":        resp.Protocol(4),
	} {
		ch := enginetest.New(t, resp.Server(nil))
		assert.ErrorContains(t, ch.Write(msg), reason)
		assert.Empty(t, ch.Written())
		assert.ErrorContains(t, ch.Err(), reason)
	}
	assert.ErrorContains(t, enginetest.New(t, resp.Client(nil)).Write(resp.NewCommand()), "no name")
	assert.Panics(t, func() { resp.Server(&resp.Limits{MaxDepth: -1}) })
}

func TestNestedWrites(t *testing.T) {
	mark := engine.OnWrite(func(c *engine.Context, v *resp.Value) error {
		if err := resp.Write(c, resp.Simple("before")); err != nil {
			return err
		}
		return c.Write(v)
	})
	ch := enginetest.New(t, resp.Server(nil), mark, repeat)
	ch.Feed("a\n")
	assert.Equal(t, "+before\r\n"+words("a"), ch.Written())
}

func FuzzServer(f *testing.F) {
	for _, corpus := range []map[string]string{commands, badCommands} {
		for input := range corpus {
			f.Add(input, uint8(1))
		}
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		whole, split := serve(t, input), serve(t, chop(input, int(size)+1)...)
		// Input that is both malformed and too long may be refused for either reason.
		answers, _, refused := strings.Cut("\n"+whole, "\n-ERR")
		splitAnswers, _, splitRefused := strings.Cut("\n"+split, "\n-ERR")
		require.Equal(t, answers, splitAnswers)
		require.Equal(t, refused, splitRefused)
		_, err := receive(t, nil, whole)
		require.NoError(t, err, "the output is not RESP")
	})
}

func chop(s string, size int) (pieces []string) {
	for ; len(s) > size; s = s[size:] {
		pieces = append(pieces, s[:size])
	}
	return append(pieces, s)
}

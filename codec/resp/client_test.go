package resp_test

import (
	"io"
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/codec"
	"github.com/whorl-engine/whorl/codec/resp"
	"github.com/whorl-engine/whorl/engine/enginetest"
)

// receive returns what a client makes of pieces and EOF.
func receive(t *testing.T, limits *resp.Limits, pieces ...string) (values []any, err error) {
	ch := enginetest.New(t, resp.Client(limits))
	defer ch.Finish()
	ch.Feed(pieces...)
	ch.EndInput()
	return ch.Messages(), ch.Err()
}

// asRESP3 spells values in the one way that the encoder does.
func asRESP3(t *testing.T, values []any) string {
	return encode(t, append([]any{resp.RESP3}, values...)...)
}

// replies maps input to its usual spelling, where that differs. A space stands for CRLF.
var replies = map[string]string{
	"+OK + -ERR :-12 ": "", ":+5 ": ":5 ", "$0  $4 a b ": "", "$-1 *-1 _ ": "_ _ _ ", "#t #f ": "",
	",1.5 ,inf ,-inf ,nan ": "", ",-nan ,1E2 ": ",nan ,100 ", "(-123456789012345678901234567890 ": "",
	"!4 a b ": "", "=6 mkd:hi ": "", "*0 %0 ~0 ": "", "*2 *2 :1 *1 _ $1 a ": "", "%1 +a ~2 :1 :2 >1 +b ": "",
	"|1 +a :1 *1 |1 +b :2 +c ": "", "|0 :1 ": "", "|1 +a :1 |1 +b :2 :3 ": "|2 +a :1 +b :2 :3 ",
	"$? ;2 ab ;1 c ;0 ": "$3 abc ", "$? ;0 ": "$0  ", "*? :1 ~? . *1 $? ;1 a ;0 . ": "*3 :1 ~0 *1 $1 a ", "%? +a :1 . ": "%1 +a :1 ",
	"*8 _ _ _ _ _ _ _ _ ": "", "+" + strings.Repeat("a", 93) + " ": "",
}

func TestRepliesUnderEverySplit(t *testing.T) {
	for input, want := range replies {
		if want == "" {
			want = input
		}
		for pieces := range enginetest.Splits(wire(input + input)) {
			values, err := receive(t, tight, pieces...)
			require.NoError(t, err, "%q", pieces)
			require.Equal(t, wire(want+want), asRESP3(t, values), "%q", pieces)
		}
	}
}

var badReplies = map[error][]string{
	resp.ErrMalformed: {
		"x", "+a\n", "+\n", "+a\rb ", ": ", ":1x ", ":9223372036854775808 ", "#x ", "_x ", ",0x1p2 ", ", ", "(1.5 ", "(- ",
		"$-2", "$1 abc", "%-1 ", "!? ", ">? ", "=3 txt ", "=4 text ", ". ", "*1 . ", "*? .x ", "%? :1 . ", ";1 a ", "$? :1 ", "*? |0 . ",
	},
	codec.ErrTooLong: {
		"$90 ", "+" + strings.Repeat("a", 95), "*9 ", "%5 ", "*5 *4 ", "%999999999999999999 ", "*? _ _ _ _ _ _ _ _ _ ", "*1 *1 *1 *0 ", "|0 |0 |0 |0 ",
	},
	io.ErrUnexpectedEOF: {"*2 :1 ", "$1 a", "|0 ", "+"},
}

func TestBadReplies(t *testing.T) {
	for want, inputs := range badReplies {
		for _, input := range inputs {
			for pieces := range enginetest.Splits(wire("+first " + input)) {
				values, err := receive(t, tight, pieces...)
				require.ErrorIs(t, err, want, "%q", pieces)
				require.Len(t, values, 1)
			}
		}
	}
}

func TestValueAccessors(t *testing.T) {
	values, err := receive(t, nil, wire("|1 +ttl :9 *8 $2 hi :-3 #t ,2.5 =6 mkd:yo !3 BAD _ (12 "))
	require.NoError(t, err)
	list := values[0].(*resp.Value).Hold()
	assert.Equal(t, "[hi -3 true 2.5 yo BAD <nil> 12]", list.String())
	assert.Equal(t, "[ttl 9]", resp.Array(list.Attributes()...).String())
	var kinds []resp.Kind
	e := list.Elements()
	for _, v := range e {
		kinds = append(kinds, v.Kind())
	}
	assert.Equal(t, []resp.Kind{
		resp.KindBulk, resp.KindInt, resp.KindBool, resp.KindDouble, resp.KindVerbatim, resp.KindError, resp.KindNull, resp.KindBigNumber,
	}, kinds)
	assert.Equal(t, []any{[]byte("hi"), int64(-3), -3.0, true, 2.5, int64(0), "mkd", []byte("yo")},
		[]any{e[0].Bytes(), e[1].Int(), e[1].Float(), e[2].Bool(), e[3].Float(), e[3].Int(), e[4].Format(), e[4].Bytes()})
	assert.EqualError(t, e[5].Err(), "BAD")
	assert.NoError(t, e[0].Err())
	assert.Equal(t, "txt", resp.Verbatim("txt", "a").Format())
	assert.True(t, math.IsInf(resp.Double(math.Inf(1)).Float(), 1))
}

// A proxy passes what a client has read to a server that may speak the older version.
func TestRepliesInRESP2(t *testing.T) {
	values, err := receive(t, nil, wire("*-1 $-1 !4 a b =6 txt:hi "))
	require.NoError(t, err)
	assert.Equal(t, "*-1\r\n$-1\r\n-a  b\r\n$2\r\nhi\r\n", encode(t, values...))
}

func TestClientWritesCommands(t *testing.T) {
	ch := enginetest.New(t, resp.Client(nil))
	long := strings.Repeat("x", 20_000)
	require.NoError(t, ch.Write(resp.NewCommand("SET", "", "\r\n")))
	require.NoError(t, ch.Channel().Write(resp.NewCommand("ECHO", long)))
	ch.Settle()
	assert.Equal(t, wire("*3 $3 SET $0  $2   *2 $4 ECHO $20000 "+long+" "), ch.Written())
}

func FuzzClient(f *testing.F) {
	for input := range replies {
		f.Add(wire(input), uint8(0))
	}
	for _, input := range badReplies[resp.ErrMalformed] {
		f.Add(wire(input), uint8(2))
	}
	f.Fuzz(func(t *testing.T, input string, size uint8) {
		whole, err := receive(t, tight, input)
		split, splitErr := receive(t, tight, chop(input, int(size)+1)...)
		spelled := asRESP3(t, whole)
		require.Equal(t, spelled, asRESP3(t, split))
		require.Equal(t, err == nil, splitErr == nil)
		require.NotContains(t, errorText(err), "panic")
		again, err := receive(t, nil, spelled)
		require.NoError(t, err)
		require.Equal(t, spelled, asRESP3(t, again))
	})
}

func errorText(err error) string {
	if err == nil {
		return ""
	}
	text, _, _ := strings.Cut(err.Error(), `"`) // what is quoted is the input's
	return text
}

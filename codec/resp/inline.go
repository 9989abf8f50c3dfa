package resp

import (
	"encoding/hex"
	"strings"
)

func isSpace(b byte) bool { return b == ' ' || '\t' <= b && b <= '\r' }

// appendWords splits a line as Redis does. The words are put in room, which has space for the line.
func appendWords(words [][]byte, line, room []byte) ([][]byte, error) {
	for len(line) > 0 {
		if isSpace(line[0]) {
			line = line[1:]
			continue
		}
		start := len(room)
		for len(line) > 0 && !isSpace(line[0]) && line[0] != '"' && line[0] != '\'' {
			room, line = append(room, line[0]), line[1:]
		}
		if len(line) > 0 && !isSpace(line[0]) {
			var closed bool
			if room, line, closed = appendQuoted(room, line[1:], line[0]); !closed || len(line) > 0 && !isSpace(line[0]) {
				return words, malformed("unbalanced quotes in request")
			}
		}
		words = append(words, room[start:len(room):len(room)])
	}
	return words, nil
}

// appendQuoted reads up to the closing quote. Single quotes know no escape but that of themselves.
func appendQuoted(room, line []byte, quote byte) (_, rest []byte, closed bool) {
	for len(line) > 0 && line[0] != quote {
		b, size := line[0], 1
		if b == '\\' && len(line) > 1 && (quote == '"' || line[1] == quote) {
			b, size = unescape(line)
		}
		room, line = append(room, b), line[size:]
	}
	if len(line) == 0 {
		return room, nil, false
	}
	return room, line[1:], true
}

// unescape reads an escape, which starts with a backslash and one more byte.
func unescape(p []byte) (b byte, size int) {
	if p[1] == 'x' && len(p) >= 4 {
		var decoded [1]byte
		if _, err := hex.Decode(decoded[:], p[2:4]); err == nil {
			return decoded[0], 4
		}
	}
	if i := strings.IndexByte("nrtba", p[1]); i >= 0 {
		return "\n\r\t\b\a"[i], 2
	}
	return p[1], 2
}

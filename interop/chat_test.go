package interop

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"testing"
	"time"

	gorilla "github.com/gorilla/websocket"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/whorl-engine/whorl/engine"
	"github.com/whorl-engine/whorl/internal/testbed"
)

func TestChatReachesEverybody(t *testing.T) {
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		server := startExample(t, "chat", backend)
		var clients []*gorilla.Conn
		for range 10 {
			clients = append(clients, dialGorilla(t, server.Addr, false))
		}
		for i, m := range socketMessages {
			m.sendOn(t, clients[i])
			for _, client := range clients {
				m.wantOn(t, client)
			}
		}
	})
}

// A browser is headless Chromium, driven by its DevTools protocol over a pair of pipes.
type browser struct {
	commands *os.File
	answers  *bufio.Reader
	lastID   int
}

func startBrowser(t *testing.T) *browser {
	cmd := exec.Command(program(t, "chromium", "apt-get install chromium"),
		"--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking",
		"--disable-component-update", "--disable-sync", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
		"--remote-debugging-pipe", "--user-data-dir="+t.TempDir())
	if os.Geteuid() == 0 {
		cmd.Args = append(cmd.Args, "--no-sandbox") // it does not start as root otherwise
	}
	theirCommands, commands, err := os.Pipe()
	require.NoError(t, err)
	answers, theirAnswers, err := os.Pipe()
	require.NoError(t, err)
	cmd.ExtraFiles = []*os.File{theirCommands, theirAnswers}
	t.Cleanup(func() { _, _, _, _ = theirCommands.Close(), theirAnswers.Close(), commands.Close(), answers.Close() })
	startChild(t, cmd)
	require.NoError(t, answers.SetReadDeadline(time.Now().Add(3*testbed.Patience)))
	return &browser{commands: commands, answers: bufio.NewReader(answers)}
}

type object = map[string]any

// call runs a command in a page's session, or in the browser's own if that is empty.
func (b *browser) call(t *testing.T, session, method string, params object) object {
	t.Helper()
	b.lastID++
	command := object{"id": b.lastID, "method": method, "params": params}
	if session != "" {
		command["sessionId"] = session
	}
	line, err := json.Marshal(command)
	require.NoError(t, err)
	_, err = b.commands.Write(append(line, 0))
	require.NoError(t, err)
	for {
		line, err := b.answers.ReadBytes(0)
		require.NoError(t, err)
		var answer struct {
			ID            int
			Result, Error object
		}
		require.NoError(t, json.Unmarshal(line[:len(line)-1], &answer))
		if answer.ID == b.lastID {
			require.Empty(t, answer.Error, method)
			return answer.Result
		}
	}
}

// open shows a page, and returns a function that evaluates JavaScript in it.
func (b *browser) open(t *testing.T, url string) (evaluate func(expression string) any) {
	target := b.call(t, "", "Target.createTarget", object{"url": "about:blank"})["targetId"]
	session := b.call(t, "", "Target.attachToTarget", object{"targetId": target, "flatten": true})["sessionId"].(string)
	b.call(t, session, "Page.navigate", object{"url": url})
	return func(expression string) any {
		return b.call(t, session, "Runtime.evaluate", object{"expression": expression})["result"].(object)["value"]
	}
}

func TestChatInChromium(t *testing.T) {
	chromium := startBrowser(t)
	eachBackend(t, func(t *testing.T, backend engine.Backend) {
		server := startExample(t, "chat", backend)
		evaluate := chromium.open(t, "http://"+server.Addr)
		awaitText := func(selector, text string) {
			testbed.Until(t, selector+" says "+text, func() bool {
				return evaluate(fmt.Sprintf("document.querySelector(%q)?.textContent", selector)) == text
			})
		}
		awaitText("#state", "Connected")
		other := dialGorilla(t, server.Addr, false)

		evaluate(`document.querySelector("input").value = "κόσμε"; document.querySelector("button").click()`)
		socketMessage{true, "κόσμε"}.wantOn(t, other)
		awaitText("li", "κόσμε")

		markup := socketMessage{true, "<b>not bold</b>"}
		markup.sendOn(t, other)
		awaitText("li + li", markup.payload)
		assert.Equal(t, true, evaluate(`document.querySelector("b") === null`))

		require.NoError(t, server.Stop())
		awaitText("#state", "Disconnected (1001). Reload to join again.")
	})
}

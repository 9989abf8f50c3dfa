package doctest

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/whorl-engine/whorl"

const outsidePackages = `bufio bytes cmp context crypto/tls crypto/x509 encoding/binary encoding/hex
	encoding/json errors flag fmt io io/fs log log/slog maps math net net/http net/netip os os/signal
	runtime slices strconv strings sync sync/atomic syscall testing time
	github.com/stretchr/testify/assert github.com/stretchr/testify/require`

// packagesByName lists what a fragment can use without an import.
func packagesByName(t *testing.T, root string) map[string]string {
	packages := map[string]string{}
	for importPath := range strings.FieldsSeq(outsidePackages) {
		packages[path.Base(importPath)] = importPath
	}
	for _, top := range []string{"affinity", "bufpool", "codec", "engine", "epoll", "ring"} {
		require.NoError(t, fs.WalkDir(os.DirFS(root), top, func(dir string, entry fs.DirEntry, err error) error {
			if err != nil || !entry.IsDir() {
				return err
			}
			if entry.Name() == "internal" || entry.Name() == "testdata" {
				return fs.SkipDir
			}
			packages[entry.Name()] = module + "/" + dir
			return nil
		}))
	}
	return packages
}

// vet checks the blocks in a module of their own, so that they see only what users see.
func vet(t *testing.T, root string, blocks []block) (report string, err error) {
	dir := t.TempDir()
	write := func(name, text string) {
		name = filepath.Join(dir, name)
		require.NoError(t, os.MkdirAll(filepath.Dir(name), 0o700))
		require.NoError(t, os.WriteFile(name, []byte(text), 0o600))
	}
	goMod, err := os.ReadFile(filepath.Join(root, "go.mod"))
	require.NoError(t, err)
	version := regexp.MustCompile(`(?m)^go .*\n`).Find(goMod)
	write("go.mod", fmt.Sprintf("module docs\n%s", version))
	write("go.work", fmt.Sprintf("%suse .\nuse %q\n", version, root))

	packages := packagesByName(t, root)
	for _, b := range blocks {
		page := strings.TrimSuffix(filepath.Base(b.page), ".md")
		if b.isWholeFile() {
			write(fmt.Sprintf("%s/line%d/file.go", page, b.line), b.located())
			continue
		}
		source, err := b.asFile(packages)
		if err != nil {
			return err.Error(), err
		}
		write(fmt.Sprintf("%s/line%d.go", page, b.line), source)
	}
	command := exec.CommandContext(t.Context(), "go", "vet", "./...")
	command.Dir = dir
	command.Env = append(command.Environ(), "GOWORK="+filepath.Join(dir, "go.work"), "GOFLAGS=")
	output, err := command.CombinedOutput()
	return string(output), err
}

func moduleRoot(t *testing.T) string {
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	return root
}

func TestGoBlocksInTheDocs(t *testing.T) {
	root := moduleRoot(t)
	var blocks []block
	for _, pattern := range []string{"README.md", "docs/*.md"} {
		pages, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		for _, page := range pages {
			text, err := os.ReadFile(page)
			require.NoError(t, err)
			blocks = append(blocks, blocksOf(page, string(text))...)
		}
	}
	require.NotEmpty(t, blocks)
	report, err := vet(t, root, blocks)
	require.NoError(t, err, report)
}

func TestMistakesAreReportedWithTheirLines(t *testing.T) {
	var blocks []block
	for page, code := range map[string]string{
		"file.md":        "package main\nfunc main() { missing() }",
		"declaration.md": "type point struct{}\nvar _ engine.Missing",
		"statement.md":   "unused := 1\nc.Missing()",
	} {
		blocks = append(blocks, blocksOf(page, "Text.\n```go\n"+code+"\n```\n")...)
	}
	report, err := vet(t, moduleRoot(t), blocks)
	require.Error(t, err)
	for _, b := range blocks {
		assert.Contains(t, report, b.page+":4")
	}
}

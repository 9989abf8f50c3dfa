package whorl_test

import (
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const module = "github.com/whorl-engine/whorl/"

// layers lists the packages from the bottom up, each of which imports only from lower layers. A
// package is where it is named, or else with its nearest directory that is named with a slash.
var layers = [][]string{
	{"internal/"},
	{"ring", "epoll", "affinity", "bufpool"},
	{"internal/sock"},
	{"internal/driver"},
	{"internal/driver/direct", "internal/rig"},
	{"internal/driver/"},
	{"engine"},
	{"engine/", "codec", "codec/"},
	{"examples/", "cmd/"},
}

// Only in the leaves, and above the core, may the packages of one layer import each other.
var leaves, core = layerOf("internal/mpsc"), layerOf("engine")

// testSupport may import anything, and only tests may import it.
var testSupport = []string{"internal/testbed", "internal/ringtest", "internal/doctest", "internal/driver/drivertest"}

// coreDependencies are all that the engine and the layers below it may use of other modules.
var coreDependencies = []string{"golang.org/x/sys/", "github.com/klauspost/cpuid/v2"}

func layerOf(pkg string) int {
	for name := pkg; name != "./"; name = path.Dir(strings.TrimSuffix(name, "/")) + "/" {
		if i := slices.IndexFunc(layers, func(names []string) bool { return slices.Contains(names, name) }); i >= 0 {
			return i
		}
	}
	return -1
}

// objection says why pkg may not import the given path, or is empty if it may.
func objection(pkg, imported string) string {
	from := layerOf(pkg)
	target, ours := strings.CutPrefix(imported, module)
	to := layerOf(target)
	host, _, _ := strings.Cut(imported, "/")
	switch {
	case imported == "C":
		return "there is no cgo"
	case slices.Contains(testSupport, pkg):
	case from < 0:
		return "the package is in no layer"
	case !ours:
		listed := slices.ContainsFunc(coreDependencies, func(prefix string) bool { return strings.HasPrefix(imported, prefix) })
		if from <= core && strings.Contains(host, ".") && !listed {
			return "the core has only two dependencies"
		}
	case slices.Contains(testSupport, target):
		return "that is for tests"
	case pkg == "engine/enginetest" && slices.Contains([]string{"internal/driver/sim", "internal/rig"}, target):
	case target == "internal/driver/sim":
		return "only enginetest uses the simulated driver"
	case from > core && to > leaves && strings.HasPrefix(target, "internal/"):
		return "that goes round the engine's public API"
	case to > from, to == from && from != leaves && from <= core:
		return "that is not in a lower layer"
	}
	return ""
}

func TestPackagesImportOnlyFromLowerLayers(t *testing.T) {
	seen := map[string]bool{}
	tree := os.DirFS(".")
	require.NoError(t, fs.WalkDir(tree, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || name == "." {
			return err
		}
		if entry.IsDir() {
			if _, err := fs.Stat(tree, name+"/go.mod"); err == nil || entry.Name() == "testdata" || name[0] == '.' {
				return fs.SkipDir
			}
			return nil
		}
		if !strings.HasSuffix(name, ".go") || strings.HasSuffix(name, "_test.go") {
			return nil
		}
		// Each file is read whatever its build tags say, so this covers every system.
		file, err := parser.ParseFile(token.NewFileSet(), name, nil, parser.ImportsOnly)
		if err != nil {
			return err
		}
		seen[path.Dir(name)] = true
		for _, spec := range file.Imports {
			imported, _ := strconv.Unquote(spec.Path.Value)
			assert.Empty(t, objection(path.Dir(name), imported), "%s imports %s", name, imported)
		}
		return nil
	}))
	for _, name := range slices.Concat(layers...) {
		assert.True(t, seen[name] || strings.HasSuffix(name, "/"), "there is no package %s", name)
	}
}

func TestLayersForbidWhatTheyAreMeantTo(t *testing.T) {
	for _, edge := range [][2]string{
		{"ring", module + "bufpool"},
		{"internal/mpsc", module + "ring"},
		{"internal/sock", module + "internal/driver"},
		{"internal/driver/uring", module + "internal/driver/poll"},
		{"internal/driver/poll", module + "engine"},
		{"engine", module + "codec/frame"},
		{"engine", module + "internal/driver/sim"},
		{"engine", "golang.org/x/net/http2/hpack"},
		{"codec/frame", module + "internal/sock"},
		{"engine/relay", module + "examples/internal/serve"},
		{"examples/echo", module + "internal/testbed"},
		{"unplaced", "fmt"},
	} {
		assert.NotEmpty(t, objection(edge[0], edge[1]), edge)
	}
}

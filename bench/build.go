package main

import (
	"context"
	"debug/buildinfo"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"strings"
)

const rootModule = "github.com/whorl-engine/whorl"

// A builder compiles each program once.
type builder struct {
	root  string // of the repository
	bin   string
	built map[string]error // by executable
}

func repositoryRoot(ctx context.Context) (string, error) {
	root, err := output(ctx, "", "go", "list", "-m", "-f", "{{.Dir}}", rootModule)
	if err != nil {
		return "", fmt.Errorf("run this from the repository, as go -C bench run .: %w", err)
	}
	return root, nil
}

func newBuilder(ctx context.Context, out string) (*builder, error) {
	root, err := repositoryRoot(ctx)
	if err != nil {
		return nil, err
	}
	bin, err := filepath.Abs(filepath.Join(out, "bin"))
	if err != nil {
		return nil, err
	}
	return &builder{root: root, bin: bin, built: map[string]error{}}, os.MkdirAll(bin, 0o755)
}

// executable returns the path of c's program, with package hook linked in if hooked is set.
func (b *builder) executable(ctx context.Context, c contender, hooked bool) (string, error) {
	if c.command != "" {
		return findCommand(c.command)
	}
	exe := filepath.Join(b.bin, path.Base(c.program))
	if hooked {
		exe += "-hooked"
	}
	if _, done := b.built[exe]; !done {
		b.built[exe] = b.build(ctx, c.program, exe, hooked)
	}
	return exe, b.built[exe]
}

// build compiles a program in the module that it belongs to, as its user would.
func (b *builder) build(ctx context.Context, program, exe string, hooked bool) error {
	dir := filepath.Join(b.root, program)
	if _, err := os.Stat(dir); err != nil {
		return fmt.Errorf("cannot build %s: %w", program, err)
	}
	argv := []string{"go", "build", "-buildvcs=false", "-o", exe}
	if hooked {
		overlay, err := b.writeOverlay(program, exe)
		if err != nil {
			return err
		}
		argv = append(argv, "-overlay", overlay)
	}
	_, err := output(ctx, dir, argv...)
	return err
}

// writeOverlay makes package hook appear below a program's directory, and a file that imports it appear inside.
// Nothing is written to the source tree.
func (b *builder) writeOverlay(program, exe string) (string, error) {
	importer, overlay := exe+".import", exe+".json"
	source := fmt.Sprintf("package main\n\nimport _ %q\n", path.Join(rootModule, program, "hook"))
	if err := os.WriteFile(importer, []byte(source), 0o644); err != nil {
		return "", err
	}
	replace := map[string]string{filepath.Join(b.root, program, "bench_hook.go"): importer}
	files, err := os.ReadDir(filepath.Join(b.root, "bench", "hook"))
	if err != nil {
		return "", err
	}
	for _, f := range files {
		replace[filepath.Join(b.root, program, "hook", f.Name())] = filepath.Join(b.root, "bench", "hook", f.Name())
	}
	data, err := json.Marshal(struct{ Replace map[string]string }{replace})
	if err != nil {
		return "", err
	}
	return overlay, os.WriteFile(overlay, data, 0o644)
}

var versionNumber = regexp.MustCompile(`\d+\.\d+\.\d+`)

// version returns the version of the library or installed program that c stands for, or "".
func version(ctx context.Context, c contender, exe string) string {
	if c.command != "" {
		text, _ := output(ctx, "", "sh", "-c", `"$0" -v 2>&1`, exe) // Some print it as an error.
		return versionNumber.FindString(text)
	}
	if info, err := buildinfo.ReadFile(exe); err == nil {
		for _, dep := range info.Deps {
			if dep.Path == c.module {
				return strings.TrimPrefix(dep.Version, "v")
			}
		}
	}
	return ""
}

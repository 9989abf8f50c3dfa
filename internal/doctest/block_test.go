package doctest

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"slices"
	"strings"
)

const scope = `ctx context.Context, t *testing.T, err error, setup engine.Init, handler engine.Handler,
	g *engine.Group, p *engine.Pipeline, c *engine.Context, ch *engine.Channel, b *bufpool.Buf`

// A block is the code between two fences.
type block struct {
	page string
	line int
	code string
}

func blocksOf(page, text string) (blocks []block) {
	inside := false
	for i, line := range strings.Split(text, "\n") {
		switch fence := strings.TrimSpace(line); {
		case !inside && fence == "```go":
			inside, blocks = true, append(blocks, block{page: page, line: i + 2})
		case fence == "```":
			inside = false
		case inside:
			blocks[len(blocks)-1].code += line + "\n"
		}
	}
	return blocks
}

func parse(source string, mode parser.Mode) (*ast.File, error) {
	return parser.ParseFile(token.NewFileSet(), "", source, mode)
}

func (b block) isWholeFile() bool {
	_, err := parse(b.code, parser.PackageClauseOnly)
	return err == nil
}

// located returns the code with a directive that makes errors point into the page.
func (b block) located() string { return fmt.Sprintf("//line %s:%d\n%s", b.page, b.line, b.code) }

// asFile completes a fragment. packages has the import path for each package name.
func (b block) asFile(packages map[string]string) (string, error) {
	const clause = "package page\n"
	body := b.located()
	file, err := parse(clause+body, 0)
	if err != nil {
		body = "func _(" + scope + ") error {\n{\n" + body
		if file, err = parse(clause+body+"}}", 0); err != nil {
			return "", err
		}
		body += ending(file.Decls[0].(*ast.FuncDecl).Body.List[0].(*ast.BlockStmt).List)
	}
	imports := map[string]bool{}
	for _, name := range file.Unresolved {
		if path, ok := packages[name.Name]; ok {
			imports[fmt.Sprintf("import %q\n", path)] = true
		}
	}
	for _, own := range file.Imports {
		delete(imports, "import "+own.Path.Value+"\n")
	}
	return clause + strings.Join(slices.Sorted(maps.Keys(imports)), "") + body, nil
}

// ending closes the function around statements, and uses the variables that they declare.
func ending(statements []ast.Stmt) string {
	var uses strings.Builder
	for _, statement := range statements {
		if _, ok := statement.(*ast.ReturnStmt); ok {
			return "}\n}\n"
		}
		if assignment, ok := statement.(*ast.AssignStmt); ok && assignment.Tok == token.DEFINE {
			for _, left := range assignment.Lhs {
				if name := left.(*ast.Ident).Name; name != "_" {
					uses.WriteString("_ = " + name + "\n")
				}
			}
		}
	}
	return uses.String() + "}\nreturn nil\n}\n"
}

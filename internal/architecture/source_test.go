package architecture_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/testkit"
)

const module = "github.com/muster-scheduler/muster/"

// sourceFile is a parsed Go file. Its build tags are ignored, so that every platform's files are checked.
type sourceFile struct {
	*ast.File
	// dir is the file's folder, from the repository's root.
	dir    string
	isTest bool
}

// sourceTree is every Go file in the repository.
type sourceTree struct {
	positions *token.FileSet
	files     []sourceFile
	// imports has what each folder's package imports, without its tests. Our own packages are given as folders.
	imports map[string]sets.Set[string]
}

func readSource(t *testing.T) *sourceTree {
	tree := &sourceTree{positions: token.NewFileSet(), imports: map[string]sets.Set[string]{}}
	root := os.DirFS(testkit.Path(""))
	err := fs.WalkDir(root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case strings.HasSuffix(name, ".go"):
			return tree.add(name)
		default:
			return nil
		}
	})
	require.NoError(t, err)
	require.Contains(t, tree.imports, "cmd/muster")
	return tree
}

func (s *sourceTree) add(name string) error {
	parsed, err := parser.ParseFile(s.positions, testkit.Path(name), nil, parser.SkipObjectResolution)
	if err != nil {
		return err
	}
	file := sourceFile{File: parsed, dir: path.Dir(name), isTest: strings.HasSuffix(name, "_test.go")}
	s.files = append(s.files, file)
	if file.isTest {
		return nil
	}
	if s.imports[file.dir] == nil {
		s.imports[file.dir] = sets.New[string]()
	}
	for _, spec := range parsed.Imports {
		s.imports[file.dir].Insert(strings.TrimPrefix(strings.Trim(spec.Path.Value, `"`), module))
	}
	return nil
}

// reachable returns what a package imports, itself or through our other packages.
func (s *sourceTree) reachable(dir string) sets.Set[string] {
	all := sets.New[string]()
	for pending := []string{dir}; len(pending) > 0; {
		found := s.imports[pending[0]].Difference(all)
		all = all.Union(found)
		pending = append(pending[1:], sets.List(found)...)
	}
	return all
}

// within reports whether a path is one of the roots, or is under one.
func within(name string, roots ...string) bool {
	return slices.ContainsFunc(roots, func(root string) bool { return name == root || strings.HasPrefix(name, root+"/") })
}

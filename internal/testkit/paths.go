package testkit

import (
	"os"
	"path/filepath"
	"testing"
)

// root is the repository's root. It is found before any test can change the working directory.
var root = findRoot()

// findRoot returns the nearest folder that has a go.mod, from the working directory upwards.
func findRoot() string {
	dir, _ := os.Getwd()
	for dir != filepath.Dir(dir) {
		if _, err := os.Stat(filepath.Join(dir, "go.mod")); err == nil {
			break
		}
		dir = filepath.Dir(dir)
	}
	return dir
}

// Path returns the absolute path of a file whose name is relative to the repository's root.
func Path(name string) string { return filepath.Join(root, name) }

// SharedData returns the path of a third party's file. Such files are kept beside
// the repository and not in it. The test is skipped if the file is not there.
func SharedData(t testing.TB, name string) string {
	t.Helper()
	path := Path(filepath.Join("..", "shared", "data", name))
	if _, err := os.Stat(path); err != nil {
		t.Skipf("../shared/data/%s is absent", name)
	}
	return path
}

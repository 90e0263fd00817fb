package app_test

import (
	"go/build"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/testkit"
)

const module = "github.com/muster-scheduler/muster/"

// imports lists what a package imports, itself or through our other packages.
func imports(t *testing.T, dir string) (all []string) {
	pkg, err := build.ImportDir(testkit.Path(dir), 0)
	require.NoError(t, err)
	for _, path := range pkg.Imports {
		all = append(all, path)
		if ours, ok := strings.CutPrefix(path, module); ok {
			all = append(all, imports(t, ours)...)
		}
	}
	return all
}

func forbid(t *testing.T, dir, why string, prefixes ...string) {
	for _, path := range imports(t, dir) {
		for _, prefix := range prefixes {
			assert.False(t, path == prefix || strings.HasPrefix(path, prefix+"/"), "%s imports %s: %s", dir, path, why)
		}
	}
}

func TestForbiddenImports(t *testing.T) {
	services, err := os.ReadDir(testkit.Path("services"))
	require.NoError(t, err)
	require.NotEmpty(t, services)
	for _, service := range services {
		forbid(t, "services/"+service.Name(), "services meet only on streams and in KV", module+"services")
	}
	for _, dir := range []string{"internal/core/gang", "internal/core/placement", "internal/core/advice"} {
		forbid(t, dir, "it is pure", "os", "net/http", "sync", "context", "log", "math/rand", "github.com/nats-io", "k8s.io/client-go")
	}
	for _, path := range imports(t, "events/client") {
		if strings.HasPrefix(path, module+"internal/") {
			assert.Equal(t, module+"internal/wire", path, "the client is public, and needs only the subjects and the gateway's messages")
		}
	}
}

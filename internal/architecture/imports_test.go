package architecture_test

import (
	"go/ast"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/testkit"
)

// layers lists every folder, from the top down. A package imports only from its own
// line and the lines below. docs/architecture.md shows the same list.
var layers = [][]string{
	{"loadtest", "deploy", "examples", "schemas", "internal/architecture"},
	{"internal/testkit"},
	{"cmd"},
	{"internal/cli"},
	{"internal/app"},
	{"services"},
	{"internal/runtime"},
	{"internal/cluster"},
	{"internal/protocol"},
	{"internal/state"},
	{"internal/input"},
	{"internal/core"},
	{"internal/reconcile"},
	{"events/client"},
	{"internal/wire"},
	{"events"},
}

// innerLayers orders the packages within a folder in the same way. The folder's own package is above them all.
var innerLayers = map[string][][]string{
	"internal/state": {
		{"intake"},
		{"gangs"},
		{"nodes", "lease", "logs", "submissions", "installation"},
		{"kv"},
		{"bus"},
	},
	"internal/input": {
		{"manifest"},
		{"workload"},
		{"jobfile"},
		{"config", "foreign"},
		{"yamldoc"},
	},
	"internal/core": {
		{"placement", "advice"},
		{"gang"},
		{"model", "ids"},
	},
	"internal/core/placement": {
		{"victims"},
		{"fit", "share"},
		{"predict", "selection"},
	},
	"internal/cluster/kube": {
		{"kubetest"},
		{"members"},
		{"nodes", "prebind", "workloads"},
		{"claims", "logs", "progress"},
		{"cache", "network", "status"},
		{"api", "inspect", "marks"},
	},
}

func TestEachPackageImportsOnlyFromItsLayerAndBelow(t *testing.T) {
	tree := readSource(t)
	checkLayers(t, tree, "", layers)
	for folder, inner := range innerLayers {
		checkLayers(t, tree, folder+"/", inner)
	}
}

// checkLayers checks the imports between the packages whose folders begin with the prefix.
func checkLayers(t *testing.T, tree *sourceTree, prefix string, layers [][]string) {
	layerOf := map[string]int{}
	for dir := range tree.imports {
		if name, found := strings.CutPrefix(dir, prefix); found {
			layerOf[dir] = slices.IndexFunc(layers, func(roots []string) bool { return within(name, roots...) })
			require.NotEqual(t, -1, layerOf[dir], "%s is in no layer", dir)
		}
	}
	for dir, layer := range layerOf {
		for imported := range tree.imports[dir] {
			if importedLayer, found := layerOf[imported]; found {
				assert.LessOrEqual(t, layer, importedLayer, "%s imports %s, which is above it", dir, imported)
			}
		}
	}
}

// pure lists the packages that only compute: the simulator and the scripted tests run the same code as the services.
var pure = []string{"internal/core", "services/slurm/plan", "services/slurm/api"}

// ban forbids the packages within from to import any within imports, directly or through our other packages.
type ban struct {
	from    []string
	imports []string
	why     string
}

var bans = []ban{
	{
		from:    pure,
		imports: []string{"os", "net/http", "sync", "context", "log", "math/rand", "github.com/nats-io", "k8s.io/client-go", "services/slurm/rest"},
		why:     "it is pure",
	},
	{
		from:    []string{"internal/core/placement/fit"},
		imports: []string{"internal/core/gang", "internal/core/placement/share"},
		why:     "fit knows no queue or class",
	},
	{
		from:    []string{"internal/core/placement/share"},
		imports: []string{"internal/core/placement/fit"},
		why:     "share knows no node layout",
	},
	{
		from:    []string{"internal/input", "internal/state", "internal/protocol", "internal/cluster", "internal/runtime"},
		imports: []string{"internal/core/placement"},
		why:     "only an allocator and the simulator run the engine; shared types belong in model",
	},
	{
		from:    []string{"internal/runtime", "services"},
		imports: []string{"internal/cluster/kube", "internal/cluster/local", "internal/cluster/simulated"},
		why:     "a service asks a cluster for a capability, and never for its kind",
	},
	{
		from:    []string{"services/gateway/web"},
		imports: []string{"internal/state"},
		why:     "the HTTP API is a NATS client like any other, and clients read no bucket",
	},
	{
		from:    []string{"loadtest/judge"},
		imports: []string{"internal", "services"},
		why:     "a judge that shared code with the engine would share its mistakes",
	},
}

func TestForbiddenImports(t *testing.T) {
	tree := readSource(t)
	for _, b := range bans {
		for _, root := range b.from {
			require.DirExists(t, testkit.Path(root))
		}
		for dir := range tree.imports {
			if within(dir, b.from...) {
				b.check(t, dir, tree.reachable(dir))
			}
		}
	}
}

func (b ban) check(t *testing.T, dir string, imports sets.Set[string]) {
	for imported := range imports {
		assert.False(t, within(imported, b.imports...), "%s imports %s: %s", dir, imported, b.why)
	}
}

func TestNoServiceImportsAnother(t *testing.T) {
	tree := readSource(t)
	serviceOf := func(dir string) string { return strings.Split(dir, "/")[1] }
	for dir, imports := range tree.imports {
		for imported := range imports {
			if within(dir, "services") && within(imported, "services") {
				assert.Equal(t, serviceOf(dir), serviceOf(imported), "%s imports %s: services meet only on streams and in KV", dir, imported)
			}
		}
	}
}

// Both packages import model, which has queues, classes, times and nodes. So an import alone would not show these.
func TestTheEnginesPartsUseOnlyTheirOwnConcepts(t *testing.T) {
	forbidden := map[string][]string{
		"internal/core/placement/fit":   {"Queue", "Queues", "QueueSettings", "Class", "PriorityClass", "Priority", "TimeLimit", "time"},
		"internal/core/placement/share": {"Node", "Occupant", "Topology", "Needs", "Hierarchy"},
	}
	tree := readSource(t)
	for _, file := range tree.files {
		for node := range ast.Preorder(file.File) {
			name, isName := node.(*ast.Ident)
			if isName && slices.Contains(forbidden[file.dir], name.Name) {
				t.Errorf("%s: %s must not know of %s", tree.positions.Position(name.Pos()), file.dir, name.Name)
			}
		}
	}
}

package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
)

func TestDefaults(t *testing.T) {
	c, err := Load("")
	require.NoError(t, err)
	assert.Equal(t, Rules{
		AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute, MaxGangSize: 20_000,
		PriorityClasses: []model.PriorityClass{{Name: "armada-default", Value: 1000}, {Name: "armada-preemptible", Value: 1000, Preemptible: true}},
		Pools:           []Pool{{Name: "default", Topology: []string{"rack"}}},
	}, c.Rules)
	assert.Equal(t, []string{"local"}, c.ClustersIn("default"))
	assert.Equal(t, []string{"b-0", "b-1"}, c.Clusters[0].Local.Nodes[1].Names())
	_, ok := c.Queue("anything")
	assert.True(t, ok)

	empty, err := Parse("f", []byte("# nothing yet\n"))
	require.NoError(t, err)
	assert.Equal(t, c, empty)

	_, err = Load(filepath.Join(t.TempDir(), "absent.yaml"))
	assert.ErrorIs(t, err, os.ErrNotExist)
}

func TestEveryKey(t *testing.T) {
	c, err := Parse("f", []byte(`
schedulerNames: [muster, gangs]
assemblyTimeout: 1m
startTimeout: 2m
clusterTimeout: 3m
maxGangSize: 64
replicas: 3
defaultGangNodeUniformityLabel: rack
queues:
  - {name: ml, weight: 2, limits: {cpu: 8}, namespaces: [ml], pools: [hpc, default], priorityClasses: [low, armada-default]}
priorityClasses:
  - {name: low, value: 100, preemptible: true}
  - {name: armada-default, value: 5}
pools:
  - name: hpc
    slurm: {url: "http://127.0.0.1:6820", user: root, tokenFile: slurm.jwt, killWait: 30s}
clusters:
  - {name: laptop, local: {runner: true, nodes: [{name: a, count: 2, labels: {rack: a}, resources: {cpu: "8"}}]}}
  - {name: pretend, simulated: {nodes: [{name: solo}]}}
  - {name: east, pool: hpc, kubernetes: {kubeconfig: east.kubeconfig, namespaces: [ml]}}
advise:
  prometheus: {url: "http://127.0.0.1:9090"}
`))
	require.NoError(t, err)
	assert.Equal(t, []time.Duration{time.Minute, 2 * time.Minute, 3 * time.Minute}, []time.Duration{c.AssemblyTimeout, c.StartTimeout, c.ClusterTimeout})
	assert.Equal(t, []string{"laptop", "pretend"}, c.ClustersIn("default"))
	assert.Equal(t, []string{"solo"}, c.Clusters[1].Simulated.Nodes[0].Names())
	class, _ := c.Class(DefaultClass)
	assert.EqualValues(t, 5, class.Value, "a built-in class can be redefined")
	_, ok := c.Queue("other")
	assert.False(t, ok)
}

func TestFaults(t *testing.T) {
	nodes := func(list string) string { return "clusters: [{name: c, local: {nodes: [" + list + "]}}]" }
	for text, want := range map[string]string{
		"just text":                                      "f:1: expected a map of fields",
		"replicas: 1\n---\nreplicas: 3":                  "f:3: a configuration is one document",
		"replicas: 6":                                    "f:1: replicas: must be from 1 to 5",
		"maxGangSize: 100001":                            "f:1: maxGangSize: must be from 1 to 100000",
		"startTimeout: 0s":                               "f:1: startTimeout: must be longer than zero",
		"startTimeout: 600":                              `f:1: startTimeout: "600" is not a duration`,
		"defaultGangNodeUniformityLabel: a b":            `"a b" is not a valid name`,
		"queue: []":                                      `f:1: queue: unknown field; did you mean "queues"?`,
		"queues: [ml]":                                   "f:1: queues[0]: expected a map of fields",
		"queues: [{name: a.b}]":                          `queues[0].name: "a.b" is not a valid name`,
		"queues:\n- name: a\n- name: a":                  `f:3: queues[1].name: "a" is listed twice`,
		"queues: [{name: a, weight: 0}]":                 "queues[0].weight: must be more than zero",
		"queues: [{name: a, pools: [x]}]":                `queues[0].pools[0]: there is no pool "x"`,
		"queues: [{name: a, namespaces: [ML]}]":          `queues[0].namespaces[0]: "ML" is not a valid namespace`,
		"queues: [{name: a, priorityClasses: [x]}]":      `queues[0].priorityClasses[0]: there is no priority class "x"`,
		"pools: [{name: a, topology: [rack, rack]}]":     `pools[0].topology[1]: "rack" is already a level`,
		"pools: [{name: a, order: fifo}]":                `pools[0].order: "fifo" is not an order of the line; use arrival or responsive`,
		"pools: [{name: a, backfill: easy}]":             `pools[0].backfill: "easy" is not an order`,
		nodes("{name: a, taints: [{key: k}]}"):           `nodes[0].taints[0].effect: "" is not one of`,
		"clusters: [{name: c}]":                          "clusters[0]: set exactly one of",
		"clusters: [{name: c, locl: {}}]":                `clusters[0].locl: unknown field; did you mean "local"?`,
		"clusters: [{name: c, pool: x, kubernetes: {}}]": `clusters[0].pool: there is no pool "x"`,
		"clusters: [{name: c, kubernetes: {}, local: {nodes: [{name: a}]}}]": "clusters[0]: set exactly one of",
		nodes(""):                                 "clusters[0].local.nodes: list at least one node",
		nodes("{count: 1}"):                       `nodes[0].name: "" is not a valid node name`,
		nodes("{name: a, count: -1}"):             "nodes[0].count: must be from 1 to 200000",
		nodes("{name: a, count: 2}, {name: a-1}"): `nodes[1].name: the cluster already has a node "a-1"`,
		nodes("{name: a, resources: {cpu: -1}}"):  "nodes[0].resources.cpu: the quantity -1 is negative",
		nodes("{name: a, labels: {a b: c}}"):      `nodes[0].labels["a b"]: "a b" is not a valid name`,
	} {
		_, err := Parse("f", []byte(text))
		require.ErrorContains(t, err, want, text)
		assert.Len(t, strings.Split(err.Error(), "\n"), 1, text)
	}
}

func TestNoClusterIsGivenUpUnlessATimeoutIsSet(t *testing.T) {
	c, err := Parse("c", []byte("maxGangSize: 8"))
	require.NoError(t, err)
	assert.Zero(t, c.ClusterTimeout)
	_, err = Parse("c", []byte("clusterTimeout: 0s"))
	require.ErrorContains(t, err, "must be longer than zero")
}

package nodes_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// clusterCopy is a [nodes.Copy] of one cluster. It counts the nodes that it is given.
type clusterCopy struct {
	nodes   map[string]model.Node
	budgets []model.Budget
	given   int
}

func (c *clusterCopy) SetNodes(cluster string, all []model.Node) {
	c.nodes = map[string]model.Node{}
	for _, node := range all {
		c.SetNode(cluster, node)
	}
}

func (c *clusterCopy) SetNode(_ string, node model.Node) {
	c.nodes[node.Name] = node
	c.given++
}

func (c *clusterCopy) RemoveNode(_, name string) { delete(c.nodes, name) }

func (c *clusterCopy) SetBudgets(_ string, budgets []model.Budget) { c.budgets = budgets }

func (c *clusterCopy) inventory() nodes.Inventory {
	inventory := nodes.Inventory{Budgets: c.budgets}
	for _, name := range slices.Sorted(maps.Keys(c.nodes)) {
		inventory.Nodes = append(inventory.Nodes, c.nodes[name])
	}
	return inventory
}

func readyNodes(count int) (list []model.Node) {
	for i := range count {
		list = append(list, model.Node{Name: fmt.Sprint("n", i), Ready: true})
	}
	return list
}

// followed is cluster c of pool p, with a reporter that has reported the nodes and a follower that has read them.
type followed struct {
	testing.TB
	bus      *bus.Bus
	store    *nodes.Store
	reporter *nodes.Reporter
	follower *nodes.Follower
	copy     *clusterCopy
}

func follow(t testing.TB, list []model.Node) *followed {
	f := &followed{TB: t, bus: testkit.Bus(t), copy: new(clusterCopy)}
	f.store = nodes.New(f.bus, testkit.Buckets(t, f.bus).Control)
	f.reporter = f.store.Reporter("p", "c")
	f.follower = f.store.Follow(f.copy)
	require.NoError(t, f.reporter.Report(t.Context(), nodes.Inventory{Nodes: list}))
	f.read()
	return f
}

// read returns how many nodes the copy was given.
func (f *followed) read() int {
	f.copy.given = 0
	require.NoError(f, f.follower.Read(f.Context(), "c"))
	return f.copy.given
}

func (f *followed) change(changed ...model.Node) {
	require.NoError(f, f.reporter.ReportChange(f.Context(), nodes.Delta{Nodes: changed}))
}

func (f *followed) stored() nodes.Inventory {
	inventory, err := f.store.Inventory(f.Context(), "c")
	require.NoError(f, err)
	return inventory
}

func TestOneNodesChangeIsWrittenAndReadAlone(t *testing.T) {
	f := follow(t, readyNodes(1000))
	snapshotAt := f.stored().At
	f.change(model.Node{Name: "n7"})
	assert.Equal(t, 1, f.read())
	assert.False(t, f.copy.nodes["n7"].Ready)
	assert.Zero(t, f.read())
	assert.Equal(t, snapshotAt, f.stored().At)
	assert.Equal(t, model.Node{Name: "n7"}, f.stored().Nodes[7], "it keeps its place")

	f.change(model.Node{Name: "n7"})
	assert.EqualValues(t, 2, testkit.Stream(t, f.bus, bus.Work).CachedInfo().State.Msgs, "the owner hears of each write, and a repeat is none")
}

func TestALongDeltaGivesWayToASnapshot(t *testing.T) {
	f := follow(t, nil)
	snapshotAt := f.stored().At
	added := readyNodes(200)
	for _, node := range added {
		f.change(node)
	}
	assert.True(t, f.stored().At.After(snapshotAt))
	assert.ElementsMatch(t, added, f.stored().Nodes)
}

func TestAnotherWritersSnapshotVoidsTheDelta(t *testing.T) {
	f := follow(t, readyNodes(1))
	f.change(model.Node{Name: "added", Ready: true})
	require.NoError(t, f.store.CloseNodes(t.Context(), "p", "c"))
	assert.Equal(t, []model.Node{{Name: "n0"}, {Name: "added"}}, f.stored().Nodes)

	f.change(model.Node{Name: "later"})
	f.read()
	assert.Equal(t, []model.Node{{Name: "added", Ready: true}, {Name: "later"}, {Name: "n0", Ready: true}}, f.copy.inventory().Nodes)
}

func TestAChangeNeedsAnInventoryFirst(t *testing.T) {
	f := follow(t, readyNodes(2))
	require.Error(t, f.store.Reporter("p", "c").ReportChange(t.Context(), nodes.Delta{Nodes: readyNodes(1)}))
	assert.Len(t, f.stored().Nodes, 2)
}

func TestEveryReaderEndsUpWithWhatWasReported(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	f := follow(t, nil)
	truth := &clusterCopy{nodes: map[string]model.Node{}}
	for step := range 600 {
		switch random.IntN(60) {
		case 0:
			f.reporter = f.store.Reporter("p", "c")
			require.NoError(t, f.reporter.Report(t.Context(), truth.inventory()))
		case 1:
			require.NoError(t, f.reporter.Report(t.Context(), truth.inventory()))
		default:
			require.NoError(t, f.reporter.ReportChange(t.Context(), changeAtRandom(random, truth)))
		}
		if random.IntN(3) > 0 {
			continue // a reader may miss any number of writes
		}
		f.read()
		require.Equal(t, truth.inventory(), f.copy.inventory(), "step %d", step)
		newcomer := new(clusterCopy)
		require.NoError(t, f.store.Follow(newcomer).Read(t.Context(), "c"))
		require.Equal(t, truth.inventory(), newcomer.inventory(), "step %d", step)
		require.Len(t, f.stored().Nodes, len(truth.nodes), "no node is listed twice")
	}
}

// changeAtRandom changes a cluster, and returns the change. Some of the nodes that it names are as they were.
func changeAtRandom(random *rand.Rand, truth *clusterCopy) nodes.Delta {
	if random.IntN(5) == 0 {
		truth.budgets = []model.Budget{{Namespace: "q", Allowed: random.IntN(3)}}
	}
	change := nodes.Delta{Budgets: truth.budgets}
	for _, number := range random.Perm(200)[:random.IntN(12)] {
		node := model.Node{Name: fmt.Sprint("n", number), Ready: random.IntN(2) == 0}
		if random.IntN(3) == 0 {
			truth.RemoveNode("c", node.Name)
			change.Removed = append(change.Removed, node.Name)
		} else {
			truth.SetNode("c", node)
			change.Nodes = append(change.Nodes, node)
		}
	}
	return change
}

// BenchmarkStoreNodeChange writes a change and reads it, to a different node each time, so that snapshots are counted too.
func BenchmarkStoreNodeChange(b *testing.B) {
	for _, count := range []int{1024, 10240} {
		list := readyNodes(count)
		for i := range list {
			list[i].Allocatable = model.Resources{"cpu": 96_000, "memory": 1 << 40, "nvidia.com/gpu": 8, "pods": 110}
			list[i].Labels = map[string]string{}
			for label := range 22 {
				list[i].Labels[fmt.Sprint("example.com/label-", label)] = "value"
			}
		}
		b.Run(fmt.Sprint("delta/", count), func(b *testing.B) {
			f := follow(b, list)
			for i := 0; b.Loop(); i++ {
				node := f.copy.nodes[list[i%count].Name]
				node.Ready = !node.Ready
				f.change(node)
				f.read()
			}
		})
		b.Run(fmt.Sprint("snapshot/", count), func(b *testing.B) {
			f := follow(b, list)
			for b.Loop() {
				require.NoError(b, f.store.SetInventory(b.Context(), "p", "c", nodes.Inventory{Nodes: list}))
				f.read()
			}
		})
	}
}

package placement_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// An engine whose nodes and settings were changed step by step decides as one that is built afresh from the final state.
func TestChangesStepByStepEqualAFreshEngine(t *testing.T) {
	seen := map[string]int{}
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(*seeds / 2) {
		w := newWorld(t, seed, seen)
		w.kubernetes = seed%2 == 1
		for step := range 150 {
			w.disturb()
			for range w.random.IntN(3) {
				w.changeNodeOrSettings()
			}
			w.decideLikeAFreshEngine(step%10 == 0)
		}
	}
	for _, what := range []string{"compared placement", "compared preemption", "NeverFits", "NoMatchingNodes", "NodesAvoided", "ExceedsQueueLimit"} {
		require.Positive(t, seen[what], "%s, among %v", what, seen)
	}
}

// decideLikeAFreshEngine compares a round with a fresh engine's, and carries it out.
func (w *world) decideLikeAFreshEngine(withEstimates bool) {
	// A fresh engine has no head yet and no budgets, and does not know when a nomination was made.
	isComparable := len(w.engine.Nominations()) == 0
	arrivals := map[string]uint64{}
	for _, r := range w.live {
		arrivals[r.ID] = r.Arrival()
	}
	w.engine.ForgetThePast(arrivals)
	for _, cluster := range clusters {
		w.engine.SetBudgets(cluster, nil)
	}
	fresh := w.newEngine(nil)
	got := w.engine.Decide(w.now)
	if isComparable {
		want := fresh.Decide(w.now)
		require.Equal(w, want.Placed, got.Placed)
		require.Equal(w, want.Joined, got.Joined)
		require.Equal(w, want.Preemptions, got.Preemptions)
		require.Equal(w, w.comparableAnswers(fresh, withEstimates), w.comparableAnswers(w.engine, withEstimates))
		w.seen["compared placement"] += len(got.Placed)
		w.seen["compared preemption"] += len(got.Preemptions)
	}
	w.carryOut(got)
}

// comparableAnswers leaves out messages and blockers if there are Pod rules.
// Those depend on the order in which an engine met the rules, and on rules whose owners are gone.
func (w *world) comparableAnswers(e *placement.Engine, withEstimates bool) answers {
	all := w.askEverything(e, withEstimates)
	for name, wait := range all.waits {
		w.seen[string(wait.Reason)]++
		if w.kubernetes {
			wait.Message = ""
			wait.BlockedBy = nil
			all.waits[name] = wait
		}
	}
	return all
}

// carryOut applies decisions to the records. It checks nothing, since a node may have shrunk or moved under its members.
func (w *world) carryOut(d placement.Decisions) {
	for _, p := range d.Placed {
		r := w.find(p.Gang)
		for _, in := range starting(r, p) {
			w.apply(r, in)
		}
	}
	for _, joined := range d.Joined {
		w.apply(w.find(joined.Gang), joined.PlaceJoiners)
	}
	for _, nomination := range d.Preemptions {
		for _, v := range nomination.Victims {
			w.apply(w.find(v.Gang), v.Input)
		}
	}
}

func (w *world) changeNodeOrSettings() {
	cluster := oneOf(w, clusters...)
	nodes := w.nodes[cluster]
	i := w.random.IntN(len(nodes))
	switch n := w.random.IntN(20); {
	case n < 1:
		w.changeSettings()
	case n < 2:
		w.random.Shuffle(len(nodes), func(a, b int) { nodes[a], nodes[b] = nodes[b], nodes[a] })
		w.engine.SetNodes(cluster, nodes)
	case n < 6:
		w.addNode(cluster)
	case n < 8 && len(nodes) > 1:
		w.engine.RemoveNode(cluster, nodes[i].Name)
		w.nodes[cluster] = slices.Delete(nodes, i, i+1)
	default:
		w.editNode(&nodes[i])
		w.engine.SetNode(cluster, nodes[i])
	}
}

// addNode adds a node that is new or has been removed, at the end of the list or in its middle.
func (w *world) addNode(cluster string) {
	node := model.Node{Name: fmt.Sprint(w.random.IntN(8)), Ready: true, Labels: w.randomLabels(cluster), Allocatable: model.Resources{"cpu": 8, "gpu": 4}}
	nodes := w.nodes[cluster]
	if slices.ContainsFunc(nodes, func(other model.Node) bool { return other.Name == node.Name }) {
		return
	}
	if w.oneIn(2) {
		w.nodes[cluster] = append(nodes, node)
		w.engine.SetNode(cluster, node)
		return
	}
	w.nodes[cluster] = slices.Insert(nodes, w.random.IntN(len(nodes)), node)
	w.engine.SetNodes(cluster, w.nodes[cluster])
}

func (w *world) randomLabels(cluster string) map[string]string {
	rack := w.random.IntN(4)
	labels := map[string]string{"zone": fmt.Sprint(rack % 2), "rack": fmt.Sprint(cluster, rack), "row": oneOf(w, "0", "1"), "host": fmt.Sprint(w.random.IntN(20))}
	if w.oneIn(4) {
		labels["zone"] = "2" // the rack then lies in two zones
	}
	if w.oneIn(4) {
		delete(labels, oneOf(w, slices.Sorted(maps.Keys(labels))...))
	}
	return labels
}

func (w *world) editNode(n *model.Node) {
	switch w.random.IntN(6) {
	case 0:
		n.Ready = !w.oneIn(3)
	case 1:
		n.Cordoned = w.oneIn(3)
	case 2:
		n.Taints = oneOf(w, nil, nil, []corev1.Taint{{Key: "bad", Effect: corev1.TaintEffectNoSchedule}})
	case 3:
		n.Labels = w.randomLabels(oneOf(w, clusters...))
	case 4:
		n.Refusals = oneOf(w, nil, []model.Refusal{{Requests: model.Resources{"gpu": 2}, Inherent: w.oneIn(2), Over: w.oneIn(3)}})
	default:
		n.Allocatable = model.Resources{"cpu": oneOf[int64](w, 6, 8, 12), "gpu": 4 * w.random.Int64N(3)}
		if w.oneIn(8) {
			n.Allocatable[oneOf(w, "fpga", "nic")] = 1
		}
	}
}

func (w *world) changeSettings() {
	w.settings = model.PoolSettings{
		Hierarchy:       []string{"zone", "rack"}[w.random.IntN(3):],
		BackfillInOrder: w.oneIn(4),
		Queues: map[string]model.QueueSettings{
			oneOf(w, "q0", "q2"): {Weight: oneOf(w, 0.5, 2, 3)},
			"q1":                 {Limits: model.Resources{"gpu": 4 * w.random.Int64N(5)}},
		},
	}
	w.engine.SetSettings(w.settings)
}

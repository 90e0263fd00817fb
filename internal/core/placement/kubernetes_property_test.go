package placement_test

import (
	"fmt"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// TestInvariantsOnKubernetes adds occupants, Pod rules, and adopted gangs whose Pods come and go.
func TestInvariantsOnKubernetes(t *testing.T) {
	seen := map[string]int{}
	var seed uint64
	t.Cleanup(func() { t.Logf("the last seed was %d", seed) })
	for seed = range uint64(*seeds / 2) {
		play := func() []string {
			w := newWorld(t, seed, seen)
			w.kubernetes = true
			w.play()
			return w.history
		}
		history := play()
		if seed%10 == 0 {
			require.Equal(t, history, play(), "the same changes give the same decisions")
		}
	}
	for _, what := range []string{"port", "anti-affinity", "affinity", "joined", "joiner's nomination", "UnsupportedConstraint", "adopted victim"} {
		require.Positive(t, seen[what], "%s, among %v", what, seen)
	}
}

func oneOf[T any](w *world, choices ...T) T { return choices[w.random.IntN(len(choices))] }

func (w *world) randomTerms(n int) (terms []model.PodTerm) {
	for ; w.oneIn(n) && len(terms) < 2; n = 4 {
		app := metav1.LabelSelectorRequirement{Key: "app", Operator: metav1.LabelSelectorOpIn, Values: []string{oneOf(w, "a", "b", "c")}}
		if w.oneIn(6) {
			app.Operator = metav1.LabelSelectorOpNotIn
		}
		terms = append(terms, model.PodTerm{
			Namespaces: oneOf(w, nil, []string{"x"}), TopologyKey: oneOf(w, "host", "host", "rack", "zone", "row"),
			Selector: &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{app}},
		})
	}
	return terms
}

func (w *world) addPodRules(role *model.Role) {
	role.Namespace, role.Labels = oneOf(w, "x", "x", "y"), map[string]string{"app": oneOf(w, "a", "b", "c")}
	role.Needs.Affinity, role.Needs.AntiAffinity = w.randomTerms(6), w.randomTerms(4)
	if w.oneIn(5) {
		role.Needs.HostPorts = []model.HostPort{{IP: oneOf(w, "", "::1", "::2"), Protocol: oneOf(w, corev1.ProtocolTCP, corev1.ProtocolUDP), Port: 80}}
	}
}

func (w *world) disturbKubernetes() {
	switch n := w.random.IntN(10); {
	case n < 3:
		cluster := oneOf(w, clusters...)
		slot := gang.Slot{Cluster: cluster, Node: oneOf(w, w.nodes[cluster]...).Name}
		w.occupants[slot] = nil
		for range w.random.IntN(3) {
			var role model.Role
			w.addPodRules(&role)
			w.occupants[slot] = append(w.occupants[slot], model.Occupant{
				Namespace: role.Namespace, Labels: role.Labels, HostPorts: role.Needs.HostPorts, AntiAffinity: w.randomTerms(8),
				Requests: model.Resources{"cpu": w.random.Int64N(4)},
			})
		}
		budgets := []model.Budget{{Namespace: "x", Selector: &metav1.LabelSelector{}, Allowed: w.random.IntN(3)}}
		w.change(func(e *placement.Engine) {
			e.SetOccupants(slot.Cluster, slot.Node, w.occupants[slot])
			e.SetBudgets(cluster, budgets)
		})
	case n < 5:
		w.adopt()
	default:
		started := slices.DeleteFunc(slices.Clone(w.live), func(r *gang.Record) bool { return !r.Adopted() || r.State != events.StateRunning })
		if len(started) > 0 {
			w.churnPods(oneOf(w, started...))
		}
	}
}

func (w *world) newPod(role int) gang.RosterPod {
	w.arrived++
	return gang.RosterPod{Pod: gang.Pod{Name: fmt.Sprint("p", w.arrived), UID: fmt.Sprint(w.arrived)}, Role: role}
}

func (w *world) adopt() {
	spec, roles := w.randomGang()
	roster, cluster := gang.Roster{Spec: spec, Roles: roles}, oneOf(w, clusters...)
	for i := range roles {
		for range roles[i].Count {
			roster.Pods = append(roster.Pods, w.newPod(i))
		}
		roster.Min += roles[i].Min
		roles[i].Needs.Cluster = cluster
		roles[i].Class = spec.Class
	}
	roster.ID, roster.Arrival = ids.Gang(ids.Submission(w.now, w.arrived), 0), w.arrived
	s := &roster.Spec
	s.Name = fmt.Sprint("w", w.arrived)
	s.Workload = &events.Workload{}
	s.LongRunning = w.oneIn(3)
	s.StartTimeout = time.Hour
	s.OnMemberFailure, s.OnPreemption = model.Continue, model.Fail
	r := new(gang.Record)
	w.live = append(w.live, r)
	w.apply(r, roster)
}

// churnPods deletes a Pod, or makes one, perhaps of a new role.
func (w *world) churnPods(r *gang.Record) {
	rank := w.random.IntN(len(r.Members))
	if w.oneIn(2) {
		status := oneOf(w, gang.Status{State: events.MemberStopped}, gang.Status{State: events.MemberRunning, Leaving: true})
		w.apply(r, gang.Report{Attempt: r.Attempt, Changes: []gang.Change{{Rank: rank, Pod: r.Members[rank].Pod.UID, Status: status}}})
		return
	}
	role := r.Roles[r.Members[rank].Role]
	if w.oneIn(4) {
		w.addPodRules(&role)
	}
	w.apply(r, gang.Roster{
		Spec: r.Spec, Demand: r.Adoption.Demand, Roles: append(slices.Clone(r.Roles), role),
		Pods: append(slices.Clone(r.Adoption.Pending), w.newPod(len(r.Roles))),
	})
}

func (w *world) join(r *gang.Record, in gang.PlaceJoiners, justPlaced map[string]bool) {
	for _, j := range r.Joiners() {
		slot, placed := in.Slots[j.UID]
		if !placed {
			continue
		}
		beside := r.Members[max(j.Rank, 0)].Slot
		if j.Rank < 0 && r.Topology.Segment > 0 {
			beside = slot
		}
		w.checkBeside(r, slot, beside)
		justPlaced[j.UID] = true
		w.seen["joined"]++
	}
	require.True(w, w.apply(r, in), "the record refused %#v", in)
}

// pod is a member or an occupant, as the naive checker sees it.
type pod struct {
	gang.Slot
	role model.Role
	// id is a member's gang and rank, and justPlaced says that this round placed it.
	id         string
	justPlaced bool
}

func (w *world) pods(justPlaced map[string]bool) (all []pod) {
	for slot, occupants := range w.occupants {
		for _, o := range occupants {
			needs := model.Needs{Requests: o.Requests, HostPorts: o.HostPorts, AntiAffinity: o.AntiAffinity}
			all = append(all, pod{Slot: slot, role: model.Role{Namespace: o.Namespace, Labels: o.Labels, Needs: needs}})
		}
	}
	for _, r := range w.live {
		for rank, m := range r.Members {
			if !m.State.Ended() {
				all = append(all, pod{
					Slot: gang.Slot{Cluster: m.Cluster, Node: m.Node}, role: r.Roles[m.Role], id: fmt.Sprint(r.Name, "/", rank), justPlaced: justPlaced[r.ID] || justPlaced[m.Pod.UID],
				})
			}
		}
	}
	return all
}

func selects(term model.PodTerm, p pod) bool {
	app := term.Selector.MatchExpressions[0]
	return (term.Namespaces == nil || term.Namespaces[0] == p.role.Namespace) &&
		(app.Values[0] == p.role.Labels["app"]) == (app.Operator == metav1.LabelSelectorOpIn)
}

func (w *world) shareDomain(key string, a, b pod) bool {
	value := w.node(a.Slot).Labels[key]
	return value != "" && a.Cluster == b.Cluster && value == w.node(b.Slot).Labels[key]
}

// checkPods sets each member that was just placed against every other Pod. justPlaced has their gangs' ids, or their UIDs.
func (w *world) checkPods(justPlaced map[string]bool) {
	all := w.pods(justPlaced)
	for _, p := range all {
		if !p.justPlaced {
			continue
		}
		require.Contains(w, []string{"", p.Cluster}, p.role.Needs.Cluster)
		used := model.Resources{}
		for _, other := range all {
			if other.Slot == p.Slot {
				used.Add(other.role.Needs.Requests, 1)
			}
			if other.id != p.id {
				w.checkApart(p, other)
				w.checkApart(other, p)
			}
		}
		for name := range p.role.Needs.Requests {
			require.LessOrEqual(w, used[name], w.node(p.Slot).Allocatable[name], "%s overfills its node", p.id)
		}
		w.checkAffinity(p, all)
	}
}

func (w *world) checkApart(a, b pod) {
	for _, term := range a.role.Needs.AntiAffinity {
		w.seen["anti-affinity"]++
		if selects(term, b) && w.shareDomain(term.TopologyKey, a, b) {
			w.Fatalf("%+v must keep away from %+v", a, b)
		}
	}
	for _, x := range a.role.Needs.HostPorts {
		for _, y := range b.role.Needs.HostPorts {
			w.seen["port"]++
			if a.Slot == b.Slot && x.Port == y.Port && x.Protocol == y.Protocol && (x.IP == y.IP || x.IP == "" || y.IP == "") {
				w.Fatalf("%+v and %+v have the same host port", a, b)
			}
		}
	}
}

func (w *world) checkAffinity(p pod, all []pod) {
	terms := p.role.Needs.Affinity
	matches := func(other pod) bool {
		return !slices.ContainsFunc(terms, func(term model.PodTerm) bool { return !selects(term, other) })
	}
	for _, term := range terms {
		w.seen["affinity"]++
		require.NotEmpty(w, w.node(p.Slot).Labels[term.TopologyKey])
		met := slices.ContainsFunc(all, func(other pod) bool {
			return other.id != p.id && matches(other) && w.shareDomain(term.TopologyKey, p, other)
		})
		// It is not the first if a match was there before it, or has the same role.
		first := matches(p) && !slices.ContainsFunc(all, func(other pod) bool {
			return (!other.justPlaced || other.id != p.id && reflect.DeepEqual(other.role, p.role)) &&
				matches(other) && other.Cluster == p.Cluster && w.node(other.Slot).Labels[term.TopologyKey] != ""
		})
		if !met && !first {
			w.Fatalf("%+v has no Pod that its affinity asks for", p)
		}
	}
}

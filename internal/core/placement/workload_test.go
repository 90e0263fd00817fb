package placement_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// pods is how a scenario writes Pods that are alike.
type pods struct {
	// Names are separated by spaces. A Pod replaces the one whose name is the same up to a dot.
	// One named ? is expected.
	Names                           string
	Namespace, Cluster, Unsupported string
	Labels, NodeSelector            map[string]string
	GPU                             int64
	Ports                           []model.HostPort
	// Near and Apart are selectors, by topology key. "host" is short for the hostname.
	Near, Apart map[string]string
	// Even is a spread constraint's selector, by topology key. Its maxSkew is 1.
	Even       map[string]string
	MinDomains int
	// Groups are each LABEL:NAME. Reach is the nodes that reach its volume.
	Groups  []string
	Reach   map[string]string
	Awaited string
	// Min, in a workload that needs some of its groups, makes these Pods a group with that minimum.
	Min int
}

// workload is how a scenario writes an adopted gang.
type workload struct {
	Name, Queue, TimeLimit string
	Min                    int
	Class                  int32
	Preemptible, Service   bool
	Indivisible            bool
	Reach                  model.PreemptionScope
	Topology               model.Topology
	Phase                  gang.Phase
	Pods                   []pods
	// MinGroups makes the workload a composite. AnyPods lets any of its Pods make up its minimum.
	MinGroups int
	AnyPods   bool
	// Composite names the composite that it is in, and All says that that is preempted only whole.
	Composite string
	All       bool
}

func (s *scenario) parse(text string, into any) {
	require.NoError(s.t, yaml.UnmarshalStrict([]byte(text), into))
}

func (s *scenario) role(p pods) model.Role {
	role := model.Role{Namespace: cmp.Or(p.Namespace, "default"), Labels: p.Labels}
	terms := func(selectors map[string]string) (terms []model.PodTerm) {
		for _, key := range slices.Sorted(maps.Keys(selectors)) {
			selector, err := metav1.ParseToLabelSelector(selectors[key])
			require.NoError(s.t, err)
			terms = append(terms, model.PodTerm{
				Namespaces: []string{role.Namespace}, Selector: selector, TopologyKey: strings.Replace(key, "host", corev1.LabelHostname, 1),
			})
		}
		return terms
	}
	role.Needs = model.Needs{
		NodeSelector: p.NodeSelector, Cluster: p.Cluster, Unsupported: p.Unsupported, HostPorts: p.Ports, Affinity: terms(p.Near), AntiAffinity: terms(p.Apart),
	}
	for _, term := range terms(p.Even) {
		role.Needs.Spread = append(role.Needs.Spread, model.Spread{PodTerm: term, MaxSkew: 1, MinDomains: p.MinDomains})
	}
	for _, group := range p.Groups {
		label, name, _ := strings.Cut(group, ":")
		role.Groups = append(role.Groups, model.Group{Name: name, Label: label})
	}
	for key, value := range p.Reach {
		role.Needs.Access = append(role.Needs.Access, corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
			MatchExpressions: []corev1.NodeSelectorRequirement{{Key: key, Operator: corev1.NodeSelectorOpIn, Values: []string{value}}},
		}}})
	}
	role.Needs.Awaited = p.Awaited
	if p.GPU > 0 {
		role.Needs.Requests = model.Resources{"nvidia.com/gpu": p.GPU}
	}
	return role
}

// onKubernetes carries out the commands that stand for a Kubernetes cluster.
func (s *scenario) onKubernetes(verb, rest string) {
	first, more, _ := strings.Cut(rest, " ")
	switch verb {
	case "workload":
		s.workload(rest)
	case "pods":
		var p pods
		s.parse(more, &p)
		s.addPods(s.rosters[first], p)
		s.sendRoster(first)
	case "phase":
		s.rosters[first].Phase = gang.Phase(more)
		s.sendRoster(first)
	case "leaving":
		s.report(first, more, gang.Status{State: events.MemberRunning, Leaving: true})
	case "stopped", "failed", "succeeded":
		s.report(first, more, gang.Status{State: events.MemberState(verb)})
	case "occupy":
		var list []pods
		s.parse(more, &list)
		s.occupants[first] = nil
		for _, p := range list {
			r := s.role(p)
			s.occupants[first] = append(s.occupants[first], model.Occupant{
				Namespace: r.Namespace, Labels: r.Labels, Requests: r.Needs.Requests, HostPorts: p.Ports, AntiAffinity: r.Needs.AntiAffinity,
			})
		}
		s.engine.SetOccupants(s.config.Clusters[0].Name, first, s.occupants[first])
	case "budgets":
		var budgets []model.Budget
		s.parse(rest, &budgets)
		s.engine.SetBudgets(s.config.Clusters[0].Name, budgets)
	case "refusals":
		node, text, _ := strings.Cut(rest, " ")
		var refusals []model.Refusal
		s.parse(text, &refusals)
		s.refusals[node] = refusals
		s.setNodes()
	case "cordon":
		s.cordoned = strings.Fields(rest)
		s.setNodes()
	default:
		s.t.Fatalf("unknown command %q", verb)
	}
}

func (s *scenario) workload(text string) {
	var w workload
	s.parse(text, &w)
	if s.rosters[w.Name] == nil {
		s.records = append(s.records, &gang.Record{Spec: model.Spec{Name: w.Name}})
	}
	seq := uint64(len(s.records))
	roster := &gang.Roster{ID: ids.Gang(ids.Submission(s.now, seq), 0), Arrival: seq, Spec: model.Spec{
		Name: w.Name, Queue: cmp.Or(w.Queue, "default"), Class: model.PriorityClass{Value: w.Class, Preemptible: w.Preemptible}, Preempts: w.Reach,
		Topology: w.Topology, LongRunning: w.Service, PreemptedWhole: w.Indivisible, Workload: &events.Workload{Name: w.Name}, OnMemberFailure: model.Continue, StartTimeout: time.Hour,
	}}
	for _, p := range w.Pods {
		s.addPods(roster, p)
	}
	if w.TimeLimit != "" {
		limit, err := time.ParseDuration(w.TimeLimit)
		require.NoError(s.t, err)
		for i := range roster.Roles {
			roster.Roles[i].TimeLimit = limit
		}
	}
	roster.Min = cmp.Or(w.Min, len(roster.Pods))
	w.addChoice(roster)
	roster.Phase = w.Phase
	s.rosters[w.Name] = roster
	s.sendRoster(w.Name)
}

// addChoice takes it that a composite's first groups have no more Pods than their minimums.
func (w *workload) addChoice(roster *gang.Roster) {
	choice := &model.Choice{Min: cmp.Or(w.MinGroups, roster.Min)}
	if w.MinGroups > 0 {
		roster.Min = 0
	}
	for role, p := range w.Pods {
		roster.Roles[role].Composite = w.Composite
		if w.All {
			roster.Roles[role].PreemptedWith = w.Composite
		}
		all := model.RoleCount{Role: role, Count: len(strings.Fields(p.Names))}
		if w.MinGroups == 0 {
			choice.Pods = append(choice.Pods, all)
			continue
		}
		roster.Roles[role].PodGroup = p.Names
		choice.Groups = append(choice.Groups, model.Choice{Min: cmp.Or(p.Min, all.Count), Pods: []model.RoleCount{all}})
		if role < w.MinGroups {
			roster.Min += all.Count
		}
	}
	if w.AnyPods || w.MinGroups > 0 {
		roster.Choice = choice
	}
}

func (s *scenario) addPods(roster *gang.Roster, p pods) {
	role := s.role(p)
	role.Class = roster.Spec.Class
	if len(roster.Roles) > 0 {
		role.TimeLimit = roster.Roles[0].TimeLimit
	}
	roster.Roles = append(slices.Clip(roster.Roles), role)
	for name := range strings.FieldsSeq(p.Names) {
		name = strings.TrimPrefix(name, "?")
		index, _, _ := strings.Cut(name, ".")
		roster.Pods = append(roster.Pods, gang.RosterPod{Pod: gang.Pod{Name: name, UID: name, Index: index}, Role: len(roster.Roles) - 1})
	}
}

func (s *scenario) sendRoster(name string) {
	roster := *s.rosters[name]
	roster.Pods = slices.Clone(roster.Pods)
	s.apply(s.find(name), roster)
}

// bound takes the members' Pods off a workload's roster.
func (s *scenario) bound(r *gang.Record) {
	if roster := s.rosters[r.Name]; roster != nil {
		roster.Choice = nil
		roster.Pods = slices.DeleteFunc(roster.Pods, func(c gang.RosterPod) bool { return rankOf(r, c.UID) >= 0 })
	}
}

func rankOf(r *gang.Record, uid string) int {
	return slices.IndexFunc(r.Members, func(m gang.Member) bool { return m.Pod.UID == uid })
}

func (s *scenario) report(name, podNames string, status gang.Status) {
	r := s.find(name)
	report := gang.Report{Attempt: r.Attempt}
	for pod := range strings.FieldsSeq(podNames) {
		report.Changes = append(report.Changes, gang.Change{Rank: rankOf(r, pod), Pod: pod, Status: status})
	}
	s.apply(r, report)
}

func (s *scenario) join(placed placement.JoinerPlacement) {
	r := s.find(placed.Gang.ID)
	s.apply(r, placed.PlaceJoiners)
	s.bound(r)
	var joined []string
	for _, pod := range slices.Sorted(maps.Keys(placed.Slots)) {
		joined = append(joined, fmt.Sprintf("%s on %s", pod, placed.Slots[pod].Node))
		s.report(r.Name, pod, gang.Status{State: events.MemberRunning, Started: true})
	}
	s.printf("%s is joined by %s", r.Name, strings.Join(joined, ", "))
}

func (s *scenario) printForAutoscaler() {
	var lacking, nominated []string
	for _, r := range s.records {
		for _, pod := range r.PodsLackingNodes() {
			lacking = append(lacking, r.Name+"/"+pod.Name)
		}
		for pod, node := range r.NominatedNodes() {
			nominated = append(nominated, r.Name+"/"+pod+" on "+node)
		}
	}
	slices.Sort(nominated)
	s.printf("lacking nodes: %s; nominated: %s", cmp.Or(strings.Join(lacking, " "), "none"), cmp.Or(strings.Join(nominated, ", "), "none"))
}

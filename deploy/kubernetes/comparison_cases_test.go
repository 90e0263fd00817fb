//go:build e2e

package kubernetes

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// generatedCase is a few nodes, and one PodGroup or one tree of groups that wants them.
type generatedCase struct {
	name  string
	nodes []generatedNode
	root  *generatedGroup
}

type generatedNode struct {
	// taken is how many of its 4 CPUs another scheduler's Pod has.
	taken  int
	labels map[string]string
}

// generatedGroup is a composite if it has children. Its min is 0 for the basic policy.
type generatedGroup struct {
	name, topology string
	min            int
	children       []*generatedGroup
	pods           []generatedPod
}

type generatedPod struct {
	name string
	cpus int
	// model, if set, is the value of a node label that it selects.
	model string
}

func generateCase(seed int) generatedCase {
	random := rand.New(rand.NewPCG(uint64(seed), 0))
	c := generatedCase{name: fmt.Sprint("case", seed)}
	for range 3 + random.IntN(4) {
		rack := random.IntN(3)
		labels := map[string]string{
			"case": c.name, "rack": fmt.Sprint(c.name, "-", rack), "zone": fmt.Sprint(c.name, "-", rack/2), "model": pick(random, "a", "a", "b"),
		}
		c.nodes = append(c.nodes, generatedNode{taken: pick(random, 0, 0, 0, 1, 2, 3), labels: labels})
	}
	c.root = generateGroup(random, c.name, pick(random, 0, 1, 1, 2))
	return c
}

func pick[T any](random *rand.Rand, values ...T) T { return values[random.IntN(len(values))] }

func generateGroup(random *rand.Rand, name string, depth int) *generatedGroup {
	g := &generatedGroup{name: name, topology: pick(random, "", "", "rack", "zone")}
	count := 2 + random.IntN(2)
	usual := generatedPod{cpus: pick(random, 1, 1, 2, 2, 3, 4, 5), model: pick(random, "", "", "", "b")}
	isMixed := random.IntN(3) == 0
	for i := range count {
		childName := fmt.Sprint(name, "-", i)
		if depth > 0 {
			g.children = append(g.children, generateGroup(random, childName, random.IntN(depth)))
			continue
		}
		p := generatedPod{name: childName, cpus: usual.cpus, model: usual.model}
		if isMixed {
			p.cpus = 1 + random.IntN(5)
		}
		g.pods = append(g.pods, p)
	}
	g.min = 1 + random.IntN(count)
	if depth == 0 && random.IntN(8) == 0 {
		g.min = 0
	}
	return g
}

// groups lists the group and all that are under it.
func (g *generatedGroup) groups() []*generatedGroup {
	all := []*generatedGroup{g}
	for _, child := range g.children {
		all = append(all, child.groups()...)
	}
	return all
}

// manifests returns the case's groups and Pods, for a scheduler.
func (g *generatedGroup) manifests(caseName, parent, schedulerName string) []any {
	fields := "workloadRef: {workloadName: w, templateName: " + g.name + "}"
	if parent != "" {
		fields = childOf(parent, g.name)
	}
	if g.topology != "" {
		fields += ", " + topologyConstraint(g.topology)
	}
	if g.children != nil {
		manifests := []any{composite(g.name, g.min, fields)}
		for _, child := range g.children {
			manifests = append(manifests, child.manifests(caseName, g.name, schedulerName)...)
		}
		return manifests
	}
	manifests := []any{nativeGroup(g.name, g.min, fields)}
	for _, p := range g.pods {
		manifests = append(manifests, pod(p.name, inPodGroup(g.name), scheduler(schedulerName), cpu(fmt.Sprint(p.cpus)), func(t *corev1.PodTemplateSpec) {
			t.Labels[workloadLabel] = caseName
			t.Spec.NodeSelector = map[string]string{"case": caseName}
			if p.model != "" {
				t.Spec.NodeSelector["model"] = p.model
			}
		}))
	}
	return manifests
}

// outcome has the node of each Pod that was bound.
type outcome map[string]*generatedNode

// faults lists the minimums and topology constraints that an outcome breaks.
func (g *generatedGroup) faults(o outcome) (faults []string) {
	for _, group := range g.groups() {
		started := len(group.nodesIn(o))
		if group.children != nil {
			started = len(slices.DeleteFunc(slices.Clone(group.children), func(child *generatedGroup) bool { return child.nodesIn(o) == nil }))
		}
		if started > 0 && started < group.min {
			faults = append(faults, fmt.Sprintf("%s has %d of its %d", group.name, started, group.min))
		}
		domains := sets.New[string]()
		for _, node := range group.nodesIn(o) {
			domains.Insert(node.labels[group.topology])
		}
		if len(domains) > 1 {
			faults = append(faults, fmt.Sprintf("%s is in %d of %s", group.name, len(domains), group.topology))
		}
	}
	return faults
}

func (g *generatedGroup) nodesIn(o outcome) (nodes []*generatedNode) {
	for _, group := range g.groups() {
		for _, p := range group.pods {
			if node := o[p.name]; node != nil {
				nodes = append(nodes, node)
			}
		}
	}
	return nodes
}

// startsMore reports whether the first outcome has more Pods of some group and size than the second.
func (g *generatedGroup) startsMore(first, second outcome) bool {
	for _, group := range g.groups() {
		surplus := map[int]int{}
		for _, p := range group.pods {
			if first[p.name] != nil {
				surplus[p.cpus]++
			}
			if second[p.name] != nil {
				surplus[p.cpus]--
			}
		}
		for _, count := range surplus {
			if count > 0 {
				return true
			}
		}
	}
	return false
}

func (c *generatedCase) describe(o outcome) string {
	var text strings.Builder
	for _, g := range c.root.groups() {
		fmt.Fprintf(&text, "\n%s needs %d in one %s:", g.name, g.min, cmp.Or(g.topology, "cluster"))
		for _, p := range g.pods {
			fmt.Fprintf(&text, " %d%s", p.cpus, p.model)
			for i := range c.nodes {
				if o[p.name] == &c.nodes[i] {
					fmt.Fprintf(&text, " on %d", i)
				}
			}
			text.WriteString(";")
		}
	}
	return text.String()
}

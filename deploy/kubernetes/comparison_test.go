//go:build e2e

package kubernetes

import (
	"flag"
	"fmt"
	"maps"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

var (
	comparedCases = flag.Int("cases", 100, "how many generated cases kube-scheduler and Muster are compared on")
	firstCase     = flag.Int("first-case", 0, "the number of the first of those cases")
)

// contestant is one scheduler's copy of all the cases.
type contestant struct {
	*fixture
	nodeNamed map[string]*generatedNode
}

// testAgainstKubeScheduler gives both schedulers the same cases, each on nodes of its own. Everything exists before either starts.
func testAgainstKubeScheduler(t *testing.T, suite testSuite) {
	cases := make([]generatedCase, *comparedCases)
	for i := range cases {
		cases[i] = generateCase(*firstCase + i)
	}
	kube, muster := suite.newContestant(t, cases, corev1.DefaultSchedulerName), suite.newContestant(t, cases, "muster")
	suite.cluster.Start(t, "scheduler")
	defer suite.cluster.Kill(t, "scheduler")
	var theirs outcome
	kube.eventually(func(c assert.TestingT) { theirs = kube.outcome(c, "") })
	muster.startWithGroups()

	var verdicts map[string]int
	muster.eventually(func(c assert.TestingT) {
		verdicts = map[string]int{}
		ours := muster.outcome(c, "waits")
		for i := range cases {
			verdicts[cases[i].compare(c, theirs, ours)]++
		}
	})
	t.Log(verdicts)
}

// compare asserts that Muster's outcome is sound, and that it has left out nothing but for something else that it started.
func (c *generatedCase) compare(t assert.TestingT, theirs, ours outcome) (verdict string) {
	both := fmt.Sprintf("nodes: %v\nkube-scheduler:%s\nMuster:%s", c.nodes, c.describe(theirs), c.describe(ours))
	assert.Empty(t, c.root.faults(ours), both)
	theyHaveMore, weHaveMore := c.root.startsMore(theirs, ours), c.root.startsMore(ours, theirs)
	switch {
	case c.root.faults(theirs) != nil:
		return "kube-scheduler breaks a rule"
	case theyHaveMore && weHaveMore: // so Muster has started its minimum too, since its outcome is sound
		return "other Pods get the room"
	case theyHaveMore:
		assert.Fail(t, "Muster starts less", both)
		return "Muster starts less"
	case weHaveMore && c.root.nodesIn(theirs) == nil:
		return "only Muster starts"
	case weHaveMore:
		return "Muster starts more"
	case c.root.nodesIn(ours) == nil:
		return "neither starts"
	default:
		return "the same start"
	}
}

func (suite testSuite) newContestant(t *testing.T, cases []generatedCase, schedulerName string) contestant {
	c := contestant{fixture: suite.newFixture(t, ""), nodeNamed: map[string]*generatedNode{}}
	c.RestrictToNodes(testbed.OwnerLabel, c.Name) // no Pod needs to run, so nothing plays the nodes' kubelets
	var manifests []any
	for i := range cases {
		for j := range cases[i].nodes {
			node := &cases[i].nodes[j]
			name := c.node(len(c.nodeNamed))
			object := testbed.FakeNode(name)
			object.Labels[testbed.OwnerLabel] = c.Name
			maps.Copy(object.Labels, node.labels)
			require.NoError(t, suite.cluster.Core.Post().Resource("nodes").Body(object).Do(t.Context()).Error())
			c.nodeNamed[name] = node
			if node.taken > 0 {
				manifests = append(manifests, pod(name, boundByOtherScheduler(name), cpu(fmt.Sprint(node.taken))))
			}
		}
		manifests = append(manifests, cases[i].root.manifests(cases[i].name, "", schedulerName)...)
	}
	c.Command("create", "--validate=false", "-f", "-").WithStdin(testbed.Manifest(t, manifests...)).Run(t)
	return c
}

// outcome asserts that the scheduler has bound each Pod, or said why not in a message with the given word.
func (c contestant) outcome(t assert.TestingT, word string) outcome {
	o := outcome{}
	var undecided []string
	for _, pod := range c.Pods("") {
		switch {
		case pod.Spec.NodeName != "":
			o[pod.Name] = c.nodeNamed[pod.Spec.NodeName]
		case len(pod.Status.Conditions) == 0 || !strings.Contains(pod.Status.Conditions[0].Message, word):
			undecided = append(undecided, pod.Name)
		}
	}
	assert.Empty(t, undecided, "Pods with no decision")
	return o
}

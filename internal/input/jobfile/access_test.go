package jobfile

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
)

const teamsConfig = `
priorityClasses: [{name: low, value: 100, preemptible: true}, {name: urgent, value: 10000}]
queues:
  - {name: red}
  - {name: blue}
  - {name: default}
  - {name: Big_Team}
  - {name: shared, namespaces: [red, blue]}
  - {name: spot, namespaces: [red], priorityClasses: [low]}
  - {name: rush, namespaces: [red], priorityClasses: [urgent]}
  - {name: usual, namespaces: [red], priorityClasses: [armada-default, low]}
`

// assertFault expects no fault if the text is empty, and otherwise exactly one fault that contains the text.
func assertFault(t *testing.T, text string, faults []events.Fault, input any) {
	t.Helper()
	if text == "" {
		assert.Empty(t, faults, "%+v", input)
	} else if assert.Len(t, faults, 1, "%+v", input) {
		assert.Contains(t, faults[0].Message, text, "%+v", input)
	}
}

func TestASubmissionKeepsToItsQueuesNamespaces(t *testing.T) {
	for _, test := range []struct{ settings, queue, named, runsIn, fault string }{
		{teamsConfig, "red", "", "default", ""},
		{teamsConfig, "red", "default", "default", ""},
		{teamsConfig, "red", "red", "red", ""},
		{teamsConfig, "red", "blue", "", `queue red may not use the namespace "blue"; use one of default, red`},
		{teamsConfig, "default", "kube-system", "", "use one of default"},
		{teamsConfig, "Big_Team", "", "default", ""},
		{teamsConfig, "Big_Team", "big-team", "", "use one of default"},
		{teamsConfig, "shared", "", "red", ""},
		{teamsConfig, "shared", "blue", "blue", ""},
		{teamsConfig, "shared", "shared", "", "use one of red, blue"},
		{teamsConfig, "shared", "default", "", "use one of red, blue"},
		{"", "red", "blue", "blue", ""},
	} {
		for _, form := range []string{
			"{namespace: %q, roles: [{}]}",
			"jobs: [{namespace: %q, podSpec: {containers: [{}]}}]",
			"jobs: [{NameSpace: %q, podSpec: {containers: [{}]}}]",
			"jobs: [{namespace: %q, " + inGang("half", 2, "") + ", podSpec: {containers: [{}]}}]",
		} {
			text := fmt.Sprintf(form, test.named)
			file := Read([]byte(text), test.queue, rules(t, test.settings))
			assertFault(t, test.fault, file.Errors, test.queue+": "+text)
			if test.fault == "" {
				require.Len(t, file.Pieces, 1)
				assert.Equal(t, test.runsIn, template(t, file.Pieces[0].Roles[0]).Namespace, text)
			}
		}
	}
}

func TestASubmissionKeepsToItsQueuesClasses(t *testing.T) {
	for text, fault := range map[string]string{
		"roles: [{}]":                           `may not use the priority class "armada-default"`,
		"jobs: [{podSpec: {containers: [{}]}}]": `may not use the priority class "armada-default"`,
		"jobs: [{podSpec: {PriorityClassName: urgent, containers: [{}]}}]":      `may not use the priority class "urgent"`,
		"jobs: [{podSpecs: [{priorityClassName: urgent, containers: [{}]}]}]":   `may not use the priority class "urgent"`,
		"{priorityClass: low, roles: [{podSpec: {priorityClassName: urgent}}]}": "the whole gang has one priority class",
	} {
		assertFault(t, fault, Read([]byte(text), "spot", rules(t, teamsConfig)).Errors, text)
	}

	file := Read([]byte("{priorityClass: low, roles: [{podSpec: {priority: 2000000000}}]}"), "spot", rules(t, teamsConfig))
	require.Len(t, file.Pieces, 1)
	assert.EqualValues(t, 100, file.Pieces[0].Spec.Class.Value, "a podSpec's own priority counts for nothing")
}

func TestAPoolForWorkloadsOnly(t *testing.T) {
	settings := rules(t, "pools: [{name: default, workloadsOnly: true}]")
	for _, text := range []string{"roles: [{}]", "{pool: default, roles: [{}]}", "jobs: [{podSpec: {containers: [{}]}}]"} {
		assertFault(t, "pool default takes no job files", Read([]byte(text), "red", settings).Errors, text)
	}
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "red"}}
	assert.Empty(t, ReadPod(pod, Workload{Min: 1, Pool: config.DefaultPool}, settings).Errors)
}

func TestAPodKeepsToItsQueuesNamespaces(t *testing.T) {
	const unlisted = "clusters: [{name: k, kubernetes: {namespaces: [red, blue]}}]"
	for _, test := range []struct{ settings, namespace, queue, fault string }{
		{teamsConfig, "red", "red", ""},
		{teamsConfig, "red", "shared", ""},
		{teamsConfig, "red", "blue", `queue blue may not use the namespace "red"; use one of blue`},
		{teamsConfig, "red", "default", "queue default may not use"},
		{teamsConfig, "default", "blue", "queue blue may not use"},
		{teamsConfig, "shared", "shared", "queue shared may not use"},
		{teamsConfig, "big-team", "Big_Team", "have the namespace listed"},
		{unlisted, "red", "red", ""},
		{unlisted, "red", "research", ""},
		{unlisted, "red", "blue", "queue blue belongs to the namespace blue"},
	} {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: test.namespace}}
		byGroup := ReadPod(pod, Workload{Min: 1, Pool: config.DefaultPool, Queue: test.queue}, rules(t, test.settings))
		assertFault(t, test.fault, byGroup.Errors, test)

		pod.Annotations = map[string]string{queueAnnotation: test.queue}
		byAnnotation := ReadPod(pod, Workload{Min: 1, Pool: config.DefaultPool}, rules(t, test.settings))
		assertFault(t, test.fault, byAnnotation.Errors, test)
	}
}

func TestAPodKeepsToItsQueuesClasses(t *testing.T) {
	const (
		noClass   = "may not use a Pod with no priority class"
		onlyUsual = "\nqueues: [{name: red, priorityClasses: [armada-default]}]"
	)
	for _, test := range []struct {
		settings string
		group    Workload
		pod      corev1.PodSpec
		fault    string
	}{
		{settings: teamsConfig, group: Workload{Queue: "red"}},
		{settings: teamsConfig, group: Workload{Queue: "usual"}},
		{settings: teamsConfig, group: Workload{Queue: "spot"}, fault: noClass},
		{settings: teamsConfig, group: Workload{Queue: "rush"}, fault: noClass},
		{settings: teamsConfig, group: Workload{Queue: "spot"}, pod: corev1.PodSpec{PriorityClassName: "low"}},
		{settings: teamsConfig, group: Workload{Queue: "spot", Class: "low"}},
		{settings: teamsConfig, group: Workload{Queue: "spot", Class: "urgent"}, pod: corev1.PodSpec{PriorityClassName: "low"}, fault: `"urgent"`},
		{settings: teamsConfig, group: Workload{Queue: "usual", Priority: 1001}, pod: corev1.PodSpec{PriorityClassName: "low"}, fault: noClass},
		{settings: teamsConfig, group: Workload{Queue: "usual"}, pod: corev1.PodSpec{Priority: new(int32(1001))}, fault: noClass},
		{settings: teamsConfig, group: Workload{Queue: "red", GangQueue: "spot"}, pod: corev1.PodSpec{PriorityClassName: "low"}},
		{settings: teamsConfig, group: Workload{Queue: "rush", GangQueue: "spot"}, pod: corev1.PodSpec{PriorityClassName: "urgent"}, fault: "would join a gang in queue spot"},
		{settings: "priorityClasses: [{name: armada-default, value: 0}]" + onlyUsual},
		{settings: "priorityClasses: [{name: armada-default, value: -1}]" + onlyUsual, fault: noClass},
		{settings: "priorityClasses: [{name: armada-default, value: 9, preemptible: true}]" + onlyUsual, fault: noClass},
	} {
		test.group.Min, test.group.Pool = 1, config.DefaultPool
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "red"}, Spec: test.pod}
		assertFault(t, test.fault, ReadPod(pod, test.group, rules(t, test.settings)).Errors, test)
	}
}

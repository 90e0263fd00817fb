package jobfile

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// jobs writes one job on each line, starting at line 2. A job with no podSpec gets a minimal podSpec.
func jobs(fields ...string) string {
	text := "jobs:\n"
	for _, job := range fields {
		if !strings.Contains(job, "podSpe") {
			job = "podSpec: {containers: [{name: c}]}, " + job
		}
		text += "- {" + job + "}\n"
	}
	return text
}

func inGang(id string, size int, more string) string {
	return fmt.Sprintf("annotations: {%s: %s, %s: %d, %s}", gangIDAnnotation, id, cardinalityAnnotation, size, more)
}

func TestArmadaGangs(t *testing.T) {
	type shape struct {
		name                     string
		size, present, templates int
		joinable                 bool
	}
	for name, test := range map[string]struct {
		text string
		want []shape
	}{
		"plain jobs":   {jobs("", ""), []shape{{"", 1, 1, 1, false}, {"", 1, 1, 1, false}}},
		"a gang":       {jobs(inGang("g", 2, ""), inGang("g", 2, "")), []shape{{"g", 2, 2, 1, true}}},
		"part of one":  {jobs(inGang("g", 3, "")), []shape{{"g", 3, 1, 1, true}}},
		"unlike":       {jobs(inGang("g", 2, "a: b"), inGang("g", 2, failFastAnnotation+": 'true'")), []shape{{"g", 2, 2, 2, true}}},
		"interleaved":  {jobs(inGang("g", 2, ""), inGang("h", 2, ""), inGang("g", 2, "")), []shape{{"g", 2, 2, 1, true}, {"h", 2, 1, 1, true}}},
		"gangs of one": {jobs(inGang("g", 1, ""), inGang("g", 1, failFastAnnotation+": 'false'")), []shape{{"g", 1, 1, 1, false}, {"g", 1, 1, 1, false}}},
	} {
		var got []shape
		for _, piece := range accept(t, "", test.text) {
			got = append(got, shape{piece.Spec.Name, piece.Spec.Size, model.CountMembers(piece.Roles), len(piece.Roles), piece.Spec.MultiPiece})
		}
		assert.Equal(t, test.want, got, name)
	}
}

func TestArmadaRules(t *testing.T) {
	pair := inGang("g", 2, "")
	at := func(key string) string { return fmt.Sprintf("2: jobs[0].annotations[%q]: ", key) }
	checkRejections(t, "maxGangSize: 5", map[string]rejection{
		"cardinality":   rejected(jobs(inGang("g", 3, ""), pair), "3: jobs[1]: inconsistent gang cardinality in gang g: expected 3 but got 2"),
		"one, then two": rejected(jobs(inGang("g", 1, ""), pair), "3: jobs[1]: inconsistent gang cardinality in gang g: expected 1 but got 2"),
		"two, then one": rejected(jobs(pair, inGang("g", 1, "")), "3: jobs[1]: inconsistent gang cardinality in gang g: expected 2 but got 1"),
		"class": rejected(jobs(pair, pair+", podSpec: {priorityClassName: armada-preemptible, containers: [{}]}"),
			"3: jobs[1]: inconsistent PriorityClassName in gang g"),
		"uniformity":   rejected(jobs(pair, inGang("g", 2, uniformityAnnotation+": rack")), "3: jobs[1]: inconsistent nodeUniformityLabel in gang g"),
		"policy":       rejected(jobs(pair, inGang("g", 2, onPreemptionAnnotation+": requeue")), "3: jobs[1]: inconsistent on-preemption in gang g"),
		"surplus":      rejected(jobs(pair, pair, pair, pair), "4: jobs[2]: cannot submit more jobs to gang than specified in gang cardinality"),
		"fail fast":    rejected(jobs(inGang("g", 2, failFastAnnotation+": false")), at(failFastAnnotation)+"gang jobs may not set fail fast flag (annotation - "+failFastAnnotation+") to anything but true"),
		"too large":    rejected(jobs(inGang("g", 6, "")), at(cardinalityAnnotation)+"gang cardinality too large: exceeds global max burst size"),
		"zero":         rejected(jobs(inGang("g", 0, ""), pair), at(cardinalityAnnotation)+"expected a whole number, 1 or more"),
		"empty id":     rejected(jobs(inGang("''", 2, "")), at(gangIDAnnotation)+"the gangId is empty"),
		"no size":      rejected(jobs("annotations: {"+gangIDAnnotation+": g}"), "2: jobs[0].annotations: a gangId needs"),
		"no id":        rejected(jobs("annotations: {"+cardinalityAnnotation+": 2}"), "2: jobs[0].annotations: a gangCardinality needs"),
		"two labels":   rejected(jobs(inGang("g", 2, uniformityAnnotation+": a, "+requiredTopologyAnnotation+": b")), at(requiredTopologyAnnotation)+"this differs"),
		"other queue":  rejected(jobs(inGang("g", 2, queueAnnotation+": x")), at(queueAnnotation)+"the file names the queue x"),
		"duration":     rejected(jobs(inGang("g", 2, model.AnnotationSimulatedDuration+": 5")), at(model.AnnotationSimulatedDuration)+`"5" is not a duration`),
		"exit code":    rejected(jobs(inGang("g", 2, model.AnnotationSimulatedExitCode+": 1.0")), at(model.AnnotationSimulatedExitCode)+"expected an exit code"),
		"clientId":     rejected(jobs("clientId: a", "clientId: a"), `3: jobs[1].clientId: the clientId "a" is also at jobs[0].clientId`),
		"no Pod":       rejected("jobs: [{labels: {a: b c}}]", `1: jobs[0].labels.a: "b c" is not a valid label value`, "1: jobs[0].podSpec: a job has one podSpec"),
		"two Pods":     rejected(jobs("podSpecs: [{}, {}]"), "2: jobs[0].podSpec: a job has one podSpec"),
		"podSpek":      rejected(jobs("podSpek: {}"), `2: jobs[0].podSpek: unknown field; did you mean "podSpec"?`),
		"Pod as text":  rejected(jobs("podSpec: x"), "2: jobs[0].podSpec: expected a map"),
		"Pods as map":  rejected(jobs("podSpecs: {}"), "2: jobs[0].podSpecs: expected a list"),
		"no container": rejected(jobs("podSpec: {}"), "2: jobs[0].podSpec.containers: list at least one container"),
		"services": rejected(jobs("services: [{type: LoadBalancer, ports: [0]}]", "ingress: [{type: NodePort}]"),
			"2: jobs[0].services[0].ports[0]: a port is", `2: jobs[0].services[0].type: "LoadBalancer" is not`,
			"3: jobs[1].ingress[0].ports: list at least one", `3: jobs[1].ingress[0].type: "NodePort" is not`),
		"every fault of a Pod": rejected(`jobs:
- podSpec:
    nodeName: a-0
    activeDeadlineSeconds: 0
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Near}]}]}}}
    containers:
    - env: [{name: a=b}]
      resources:
        requests:
          cpu: 2
          memory: 1Gi
          nvidia.com/gpu: 0.5
        limits: {cpu: 0, memory: -1Gi}`,
			"3: jobs[0].podSpec.nodeName: Muster chooses the node",
			"4: jobs[0].podSpec.activeDeadlineSeconds: must be from 1",
			"5: jobs[0].podSpec.affinity.nodeAffinity: nodeSelectorTerms[0].matchExpressions[0].operator",
			`7: jobs[0].podSpec.containers[0].env[0].name: this is not`,
			"10: jobs[0].podSpec.containers[0].resources.requests.cpu: the request is above the limit",
			`12: jobs[0].podSpec.containers[0].resources.requests["nvidia.com/gpu"]: nvidia.com/gpu comes only in whole units`,
			"13: jobs[0].podSpec.containers[0].resources.limits.memory: the quantity -1Gi is negative"),
	})
}

func TestMisspeltAnnotations(t *testing.T) {
	for key, intended := range map[string]string{
		"armadaproject.io/gangID": gangIDAnnotation, "armadaproject.io/gang-id": gangIDAnnotation, "armadaproject.io.gangId": gangIDAnnotation,
		"armada.io/gangId": gangIDAnnotation, "muster.dev/gangId": gangIDAnnotation, "gangId": gangIDAnnotation, "armadaproject.io/gangName": "",
		"armadaproject.io/gangCardinalty": cardinalityAnnotation, "armadaprojct.io/gangCardinality": cardinalityAnnotation,
		"armadaproject.io/gangSize": "", "muster.dev/onMemberFailure": onMemberFailureAnnotation, "muster.io/pool": poolAnnotation,
		"muster.dev/retries": "",
	} {
		want := "unknown annotation; the known ones are"
		if intended != "" {
			want = fmt.Sprintf("unknown annotation; did you mean %q?", intended)
		}
		// The misspelling is the only fault, even if it replaces a required annotation.
		misspelt := strings.Replace(inGang("g", 2, "x: '2'"), intended+":", key+":", min(len(intended), 1))
		if !strings.Contains(misspelt, key+":") {
			misspelt = inGang("g", 2, key+": x")
		}
		file := Read([]byte(jobs(inGang("g", 2, ""), misspelt)), "", rules(t, ""))
		if assert.Len(t, file.Errors, 1, key) {
			assert.Contains(t, file.Errors[0].Message, want, key)
			assert.Equal(t, 3, file.Errors[0].Line, key)
		}
	}
	assert.Len(t, accept(t, "", jobs("labels: {gang: a}, annotations: {armadaproject.io/pool: a, armadaproject.io/other: a, example.com/queue: a}")), 1)
}

func TestMisplacedAnnotations(t *testing.T) {
	const both, misplaced = gangIDAnnotation + ": g, " + cardinalityAnnotation + ": 2", ": this has no effect here"
	under := func(path string) []string {
		return []string{fmt.Sprintf("%s[%q]%s", path, cardinalityAnnotation, misplaced), fmt.Sprintf("%s[%q]%s", path, gangIDAnnotation, misplaced)}
	}
	checkRejections(t, "", map[string]rejection{
		"not indented":    {jobs("annotations: , " + both), under("2: jobs[0]")},
		"labels":          {jobs("labels: {" + both + "}"), under("2: jobs[0].labels")},
		"metadata":        {jobs("metadata: {annotations: {" + both + "}}"), under("2: jobs[0].metadata.annotations")},
		"in the Pod":      {jobs("podSpec: {containers: [{annotations: {" + both + "}}]}"), under("2: jobs[0].podSpec.containers[0].annotations")},
		"beside jobs":     {"annotations: {" + both + "}\n" + jobs("", ""), under("1: annotations")},
		"as a field":      rejected(jobs("gangId: g"), "2: jobs[0].gangId"+misplaced),
		"one of ours":     rejected(jobs(inGang("g", 2, "")+", "+onPreemptionAnnotation+": requeue"), `2: jobs[0]["muster.dev/on-preemption"]`+misplaced),
		"annotation":      rejected(jobs("annotation: {"+both+"}"), `2: jobs[0].annotation: unknown field; did you mean "annotations"?`),
		"as a list":       rejected(jobs("annotations: [{"+both+"}]"), "2: jobs[0].annotations: expected a map"),
		"merge with no *": rejected("x: &gang {"+both+"}\n"+jobs("annotations: {<<: gang}"), "3: << can merge only maps"),
	})
	assert.Len(t, accept(t, "", jobs(inGang("g", 2, "")+", labels: {"+gangIDAnnotation+": g}")), 1, "a copy does no harm")
}

func TestArmadaFields(t *testing.T) {
	ours := "muster.dev/on-member-failure: restart-gang, muster.dev/max-restarts: 5, muster.dev/on-preemption: requeue, " +
		"muster.dev/required-topology: zone, muster.dev/preferred-topology: rack, muster.dev/segment: 2, muster.dev/pool: gpu"
	piece := accept(t, "pools: [{name: gpu}]", "queue: ml\njobSetId: s\n"+jobs(
		inGang("g", 4, ours)+", priority: 7, labels: {id: '{JobId}'}, services: [{type: Headless, name: s, ports: [80]}], ingress: [{ports: [80], tlsEnabled: true}]",
		inGang("g", 4, ours)+", priority: 2, clientId: 12, podSpecs: [{activeDeadlineSeconds: 60, nodeSelector: {a: b}, containers: [{}]}]",
		inGang("g", 4, ours)+", priority: 9",
	))[0]
	assert.Equal(t, model.Spec{
		Queue: "ml", Name: "g", JobSet: "s", Pool: "gpu", Labels: map[string]string{"id": "{JobId}"}, Size: 4, MultiPiece: true,
		Class: model.PriorityClass{Name: "armada-default", Value: 1000}, Preempts: model.PreemptOnlyPreemptible, Priority: 2,
		Topology:        model.Topology{Required: "zone", Preferred: "rack", Segment: 2},
		OnMemberFailure: model.RestartGang, OnPreemption: model.Requeue, MaxRestarts: 5,
		AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute,
	}, piece.Spec)
	assert.Equal(t, []string{"", "12", ""}, piece.ClientIDs)
	assert.Equal(t, []model.Service{{Name: "s", Headless: true, Ports: []int32{80}}}, template(t, piece.Roles[0]).Services)
	assert.Equal(t, []model.Ingress{{Ports: []int32{80}, TLSEnabled: true}}, template(t, piece.Roles[0]).Ingress)
	assert.Equal(t, time.Minute, piece.Roles[1].TimeLimit)
	assert.Equal(t, map[string]string{"a": "b"}, piece.Roles[1].Needs.NodeSelector)

	plain := accept(t, "", jobs(""))[0]
	assert.Equal(t, model.Continue, plain.Spec.OnMemberFailure)
	assert.Equal(t, model.Fail, plain.Spec.OnPreemption)
	assert.Empty(t, plain.ClientIDs)
}

func TestWhatIsIgnoredIsSaid(t *testing.T) {
	file := Read([]byte(jobs("flavour: x", "annotations: {"+maxRestartsAnnotation+": 2}",
		"podSpec: {containers: [{}], affinity: {podAffinity: {"+preferredTerms+": [{}]}}, topologySpreadConstraints: [{whenUnsatisfiable: ScheduleAnyway}]}")), "", rules(t, ""))
	require.Empty(t, file.Errors)
	var paths []string
	for _, warning := range file.Warnings {
		paths = append(paths, warning.Path)
	}
	assert.Equal(t, []string{
		"jobs[0].flavour", `jobs[1].annotations["muster.dev/max-restarts"]`,
		"jobs[2].podSpec.affinity.podAffinity." + preferredTerms, "jobs[2].podSpec.topologySpreadConstraints[0]",
	}, paths)
}

func TestDefaultUniformityLabel(t *testing.T) {
	for text, want := range map[string]string{
		jobs(inGang("g", 2, ""), inGang("g", 2, uniformityAnnotation+": zone")): "zone",
		jobs(inGang("g", 2, uniformityAnnotation+": rack")):                     "rack",
		jobs(inGang("g", 1, "")): "",
		"roles: [{count: 2}]":    "zone",
	} {
		assert.Equal(t, want, accept(t, "defaultGangNodeUniformityLabel: zone", text)[0].Spec.Topology.Required, text)
	}
}

func TestRequests(t *testing.T) {
	cpus := func(n int) string { return fmt.Sprintf("resources: {requests: {cpu: %d}}", n) }
	sidecar := "{restartPolicy: Always, " + cpus(2) + "}"
	for pod, want := range map[string]model.Resources{
		"containers: [{}]": {},
		"containers: [{" + cpus(1) + "}, {" + cpus(2) + "}]":                                      {"cpu": 3000},
		"containers: [{resources: {requests: {cpu: 0.5}, limits: {cpu: 2, memory: 1Ki}}}]":        {"cpu": 500, "memory": 1024},
		"containers: [{" + cpus(1) + "}], initContainers: [{" + cpus(4) + "}, {" + cpus(3) + "}]": {"cpu": 4000},
		"containers: [{" + cpus(1) + "}], initContainers: [" + sidecar + "]":                      {"cpu": 3000},
		"containers: [{" + cpus(1) + "}], initContainers: [" + sidecar + ", {" + cpus(4) + "}]":   {"cpu": 6000},
		"containers: [{" + cpus(1) + "}], initContainers: [{" + cpus(4) + "}, " + sidecar + "]":   {"cpu": 4000},
		"containers: [{" + cpus(1) + "}], overhead: {cpu: 100m}":                                  {"cpu": 1100},
		"containers: [{" + cpus(1) + "}], " + cpus(5):                                             {"cpu": 5000},
		"containers: [{" + cpus(1) + "}], resources: {limits: {cpu: 5, memory: 1Ki}}":             {"cpu": 1000, "memory": 1024},
	} {
		assert.Equal(t, want, accept(t, "", jobs("podSpec: {"+pod+"}"))[0].Roles[0].Needs.Requests, pod)
	}
}

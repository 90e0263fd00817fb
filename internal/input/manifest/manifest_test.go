package manifest_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/manifest"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// lint reads the texts as files named a, b and so on.
func lint(t testing.TB, settings string, texts ...string) manifest.Report {
	c, err := config.Parse("", []byte(settings))
	require.NoError(t, err)
	var files []manifest.File
	for i, text := range texts {
		files = append(files, manifest.File{Name: string(rune('a' + i)), Parsed: yamldoc.ParseFile([]byte(text))})
	}
	return manifest.Read(files, c)
}

// summarize returns "FILE: KIND NAME SIZE/MIN" for each gang, and then "FILE:LINE CODE PATH" for each finding.
func summarize(report manifest.Report) (lines []string) {
	for _, g := range report.Gangs {
		lines = append(lines, fmt.Sprintf("%s: %s %s %d/%d", g.File, g.Kind, g.Name, g.Size, g.Min))
	}
	for _, f := range report.Findings {
		lines = append(lines, fmt.Sprintf("%s:%d %s %s", f.File, f.Line, f.Code, f.Path))
	}
	return lines
}

// object returns the manifest of an object named x. It has four lines, and the spec is on the last.
func object(kind, spec string) string {
	apiVersion, kind, _ := strings.Cut(kind, " ")
	return fmt.Sprintf("apiVersion: %s\nkind: %s\nmetadata: {name: x}\nspec: {%s}\n", apiVersion, kind, spec)
}

func template(metadata, spec string) string {
	return "{metadata: {" + metadata + "}, spec: {schedulerName: muster, containers: [{name: c}], " + spec + "}}"
}

const (
	job             = "batch/v1 Job"
	deployment      = "apps/v1 Deployment"
	statefulSet     = "apps/v1 StatefulSet"
	leaderWorkerSet = "leaderworkerset.x-k8s.io/v1 LeaderWorkerSet"
	podGroup        = "scheduling.x-k8s.io/v1alpha1 PodGroup"
	volcano         = "scheduling.volcano.sh/v1beta1 PodGroup"
)

var (
	plainTemplate        = "template: " + template("", "")
	groupedTemplate      = "template: " + template("labels: {scheduling.x-k8s.io/pod-group: x}", "")
	withVolcanoScheduler = strings.NewReplacer("muster,", "volcano,").Replace
	podGroupOf2          = object(podGroup, "minMember: 2")
)

func annotatedJob(annotations string) string {
	return object(job, "parallelism: 4, template: "+template("annotations: {"+annotations+"}", ""))
}

func TestRead(t *testing.T) {
	list := func(items ...string) []string { return items }
	const annotation = `a:4 invalid spec.template.metadata.annotations["muster.dev/`
	for name, c := range map[string]struct{ files, want []string }{
		"a Job":               {list(object(job, "parallelism: 4, completions: 3, suspend: true, "+plainTemplate)), list("a: Job x 3/3")},
		"a CronJob":           {list(object("batch/v1 CronJob", "jobTemplate: {spec: {parallelism: 2, "+plainTemplate+"}}")), list("a: Job x 2/2")},
		"a Deployment alone":  {list(object(deployment, "replicas: 2, "+plainTemplate)), list("a: Pod x-0 1/1", "a: Pod x-1 1/1")},
		"a StatefulSet alone": {list(object(statefulSet, "replicas: 2, "+plainTemplate)), list("a: Pod x-0 1/1", "a: Pod x-1 1/1")},
		"no replicas":         {list(object(deployment, "replicas: 0, "+plainTemplate)), list("a:1 no-gang ")},
		"a gang per replica": {list(object(leaderWorkerSet, "replicas: 2, leaderWorkerTemplate: {size: 3, workerTemplate: "+template("", "")+"}")),
			list("a: LeaderWorkerSet x-0 3/3", "a: LeaderWorkerSet x-1 3/3")},
		"a PodGroup in a later file": {list(object(job, groupedTemplate), object(deployment, "replicas: 2, "+groupedTemplate), podGroupOf2), list("c: PodGroup x 3/2")},
		"a name in two files": {list(podGroupOf2+"---\n"+object(job, "parallelism: 2, "+groupedTemplate), object(podGroup, "minMember: 1")+"---\n"+object(job, groupedTemplate)),
			list("a: PodGroup x 2/2", "b: PodGroup x 1/1")},
		"too few Pods":       {list(podGroupOf2, object(job, groupedTemplate)), list("a: PodGroup x 1/2", "a:4 members-missing spec.minMember")},
		"no PodGroup":        {list(object(job, groupedTemplate)), list("a: PodGroup x 1/0", "a:4 missing-pod-group spec.template.metadata")},
		"a broken PodGroup":  {list(object(job, groupedTemplate), object(podGroup, "minMember: 0")), list("a: PodGroup x 1/0", "b:4 invalid spec.minMember")},
		"Pods one at a time": {list(podGroupOf2, object(statefulSet, "replicas: 2, "+groupedTemplate)), list("a: PodGroup x 2/2", "b:4 never-complete spec.podManagementPolicy")},
		"Pods in parallel":   {list(podGroupOf2, object(statefulSet, "replicas: 2, podManagementPolicy: Parallel, "+groupedTemplate)), list("a: PodGroup x 2/2")},
		"a task is short": {list(object(volcano, "minMember: 1, minTaskMember: {ps: 1}"), object(job, "template: "+template("annotations: {scheduling.k8s.io/group-name: x}", ""))),
			list("a: PodGroup x 1/1", "a:4 members-missing spec.minTaskMember")},
		"another scheduler": {list(object(job, withVolcanoScheduler(plainTemplate))), list("a: Job x 1/1", "a:4 other-scheduler spec.template.spec.schedulerName")},
		"two schedulers": {list(podGroupOf2, object(job, withVolcanoScheduler(groupedTemplate)), object(deployment, groupedTemplate)),
			list("a: PodGroup x 2/2", "b:4 other-scheduler spec.template.spec.schedulerName", "b:4 never-complete spec.template.spec.schedulerName")},
		"unsupported":           {list(object(job, "template: "+template("", "affinity: {podAffinity: {requiredDuringSchedulingIgnoredDuringExecution: [{topologyKey: rack, namespaceSelector: {matchLabels: {a: b}}}]}}"))), list("a: Job x 1/1", "a:4 unsupported spec.template.spec")},
		"a misspelt key":        {list(annotatedJob("muster.dev/qeue: x")), list("a: Job x 4/4", annotation+`qeue"]`)},
		"an uneven segment":     {list(annotatedJob(`muster.dev/segment: "3", muster.dev/required-topology: rack`)), list("a: Job x 4/4", annotation+`segment"]`)},
		"an unquoted number":    {list(annotatedJob("muster.dev/max-restarts: 0")), list(annotation + `max-restarts"]`)},
		"a misspelt field":      {list(object(job, "paralelism: 4, "+plainTemplate)), list("a:4 invalid spec.paralelism")},
		"labels, misindented":   {list(object(job, "template: {labels: {a: b}, spec: {schedulerName: muster, containers: [{}]}}")), list("a: Job x 1/1", "a:4 ignored spec.template.labels")},
		"no template":           {list(object(job, "")), list("a:4 invalid spec.template")},
		"a negative count":      {list(object(job, "parallelism: -1, "+plainTemplate)), list("a:4 invalid spec.parallelism")},
		"a job file among them": {list(object(job, plainTemplate) + "---\nroles: [{}]"), list("a: Job x 1/1", "a:6 invalid ")},
		"an annotation on the Job": {list(strings.Replace(object(job, plainTemplate), "name: x", "name: x, annotations: {muster.dev/queue: ml}", 1)),
			list("a: Job x 1/1", `a:3 ignored metadata.annotations["muster.dev/queue"]`)},
		"other kinds":      {list(object("v1 Service", ""), object("apps/v1 DaemonSet", plainTemplate), podGroupOf2), list("c: PodGroup x 0/2", "a:1 no-gang ", "b:2 unknown-kind kind")},
		"past maxGangSize": {list(object(podGroup, "minMember: 20001")), list("a: PodGroup x 0/20001", "a:4 invalid spec.minMember")},
		"too many Pods": {list(object(leaderWorkerSet, "replicas: 2000000000, leaderWorkerTemplate: {size: 2000000000, workerTemplate: "+template("", "")+"}")),
			list("a:4 invalid spec.leaderWorkerTemplate.workerTemplate")},
		"too many bytes": {list(object(deployment, "replicas: 99999, template: "+template("", "hostname: "+strings.Repeat("x", 2000)))), list("a:4 invalid spec.template")},
		"a cluster's dump": {list(`{"apiVersion": "v1", "kind": "List", "items": [
			{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "x-1", "ownerReferences": [{"apiVersion": "batch/v1", "kind": "Job", "name": "x"}]}},
			{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "x", "managedFields": [{"fieldsV1": {"f:spec": {}}}]}, "status": {"succeeded": 1},
			 "spec": {"template": {"metadata": {"creationTimestamp": null}, "spec": {"schedulerName": "muster", "containers": [{}]}}}}]}`), list("a: Job x 1/1")},
	} {
		t.Run(name, func(t *testing.T) {
			report := lint(t, "", c.files...)
			assert.Equal(t, c.want, summarize(report), report.Findings)
		})
	}
}

func TestLimitHoldsInAFileFullOfFaults(t *testing.T) {
	report := lint(t, "", strings.Repeat("x: y\n---\n", 200)+object(job, "parallelism: 2000000000, "+plainTemplate))
	assert.Empty(t, report.Gangs)
}

func TestAnyClusterMaySuit(t *testing.T) {
	const settings = `
queues: [{name: ml, namespaces: [default], pools: [gpu]}]
pools: [{name: gpu}]
clusters: [{name: a, kubernetes: {}}, {name: b, pool: gpu, kubernetes: {}}]`
	assert.Empty(t, lint(t, settings, annotatedJob("muster.dev/queue: ml")).Findings)
	assert.Len(t, lint(t, settings, annotatedJob("muster.dev/queue: other")).Findings, 1)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	text := object(job, "parallelism: 2, "+plainTemplate)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	require.NoError(t, err)
	for _, saved := range []string{utf16, "\ufeff" + text, strings.ReplaceAll(text, "\n", "\r\n"), "---\n# from helm\n---\n" + text + "---\n"} {
		assert.True(t, manifest.IsManifest(yamldoc.ParseFile([]byte(saved))))
		assert.Equal(t, []string{"a: Job x 2/2"}, summarize(lint(t, "", saved)))
	}
	assert.False(t, manifest.IsManifest(yamldoc.ParseFile([]byte("kind: x\nroles: [{}]"))))
}

func FuzzRead(f *testing.F) {
	f.Add(podGroupOf2 + "---\n" + object(statefulSet, "replicas: 2, "+groupedTemplate))
	f.Add(object(leaderWorkerSet, "startupPolicy: LeaderReady, leaderWorkerTemplate: {size: 2, workerTemplate: "+template("", "")+"}"))
	f.Add(object(volcano, "minTaskMember: {a: 1}, networkTopology: {}") + "---\n" + annotatedJob("scheduling.k8s.io/group-name: x"))
	f.Add(trainJob(podPatch("node", "spec: {nodeSelector: {a: b}}")) + "---\n" + clusterRuntime("podGroupPolicy: {volcano: {}}", nodeJob))
	f.Fuzz(func(t *testing.T, text string) { lint(t, "", text) })
}

func TestKindsInOrder(t *testing.T) {
	const native = "scheduling.k8s.io/v1beta1 PodGroup"
	stages := func(pod string) string {
		return object("jobset.x-k8s.io/v1alpha2 JobSet", "replicatedJobs: [{name: a, template: {spec: {"+pod+"}}}, {name: b, dependsOn: [{name: a, status: Ready}], template: {spec: {"+pod+"}}}]")
	}
	inNative := object(job, "parallelism: 2, template: "+template("", "schedulingGroup: {podGroupName: x}"))
	basic := object(native, "schedulingPolicy: {basic: {}}")
	owned := strings.Replace(basic, "{name: x}", "{name: x, ownerReferences: [{apiVersion: batch/v1, kind: Job, name: x, uid: u}]}", 1)
	for want, files := range map[string][]string{
		"a: JobSet x 2/2": {stages(plainTemplate)},
		"b: PodGroup x 2/2, a:4 never-complete spec.replicatedJobs[1]": {stages(groupedTemplate), podGroupOf2},
		"a: Pod x-0 1/1, a: Pod x-1 1/1":                               {inNative, basic},
		"a: Job x 2/2":                                                 {inNative, owned},
		"a:4 invalid spec.scheduling.schedulingPolicy.gang.minCount":   {object(job, plainTemplate+", scheduling: {schedulingPolicy: {gang: {minCount: -2}}}")},
		"a:4 invalid spec.schedulingPolicy":                            {object(native, "schedulingPolicy: {gang: {}}")},
	} {
		assert.Equal(t, want, strings.Join(summarize(lint(t, "", files...)), ", "))
	}
}

func TestEveryWorkloadKindCanBeLinted(t *testing.T) {
	for _, kind := range workload.Kinds(&config.Kubernetes{CompositePodGroups: true}) {
		for _, resource := range kind.Resources {
			name := resource.GroupVersion().String() + " " + kind.Name
			for _, finding := range lint(t, "", object(name, plainTemplate)).Findings {
				assert.NotEqual(t, manifest.UnknownKind, finding.Code, "add %s to the table in kinds.go", name)
			}
		}
	}
}

package advice_test

import (
	"encoding/csv"
	"encoding/json"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"sigs.k8s.io/yaml"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const (
	day = 24 * time.Hour
	gi  = 1 << 30
)

var now = time.Date(2026, 1, 15, 0, 0, 0, 0, time.UTC)

func measure(requested, p95, peak float64) advice.Measure {
	return advice.Measure{Requested: requested, P95: p95, Peak: peak}
}

var wellSizedCPU, wellSizedMemory = measure(1, 0.9, 2), measure(gi, 0.7*gi, 0.8*gi)

func usage(name string, cpu, memory advice.Measure, ran time.Duration) advice.Usage {
	return advice.Usage{
		Owner: events.Owner{Queue: "q", Namespace: "n", Kind: "Deployment", Workload: name}, Container: "main",
		CPU: cpu, Memory: memory, Ran: ran, First: now.Add(-ran), Last: now,
	}
}

func measurements(usage ...advice.Usage) advice.Measurements {
	return advice.Measurements{At: now, Window: 14 * day, Covered: []advice.Span{{From: now.Add(-14 * day), To: now}}, Usage: usage}
}

func TestFindings(t *testing.T) {
	for _, c := range []struct {
		cpu, memory advice.Measure
		want        string
	}{
		{measure(2, 1, 1), measure(2*gi, gi, gi), "oversized 1, oversized 1200Mi"},
		{measure(2, 1.234, 9), measure(8*gi, gi, 7*gi), "well-sized 1300m, well-sized 8300Mi"},
		{measure(1, 1.5, 2), measure(gi, gi/2, 1.1*gi), "undersized 1500m, undersized 1300Mi"},
		{measure(0, 0, 0), measure(0, 100*gi, 100*gi), "undersized 10m, undersized 120Gi"},
		{measure(0.01, 0.001, 0.001), measure(16*advice.Mi, advice.Mi, advice.Mi), "well-sized 10m, well-sized 16Mi"},
		{measure(4, 1, 1), advice.Measure{Requested: gi, Missing: true}, "oversized 1"},
	} {
		var got []string
		for _, item := range advice.SizeContainer(usage("w", c.cpu, c.memory, day)) {
			got = append(got, string(item.Finding)+" "+item.Recommended)
			assert.Equal(t, item.Finding == events.FindingWellSized, item.Patch == "")
			assert.False(t, c.memory.Missing && strings.Contains(item.Patch, "memory"), "what was not measured is left alone")
		}
		assert.Equal(t, c.want, strings.Join(got, ", "))
	}
}

// ended returns the usage of an oversized workload that stopped some time ago.
func ended(kind string, ran, ago time.Duration) advice.Usage {
	u := usage("ended", measure(64, 1, 1), wellSizedMemory, ran)
	u.Kind = kind
	u.First, u.Last = u.First.Add(-ago), u.Last.Add(-ago)
	return u
}

func TestMinutesAreEnoughOnlyOfWhatEnds(t *testing.T) {
	for kind, patched := range map[string]bool{"Deployment": false, "ReplicaSet": false, "Job": true, "CronJob": true, advice.KindGang: true} {
		item := advice.SizeContainer(ended(kind, 5*time.Minute, 0))[0]
		assert.Equal(t, []any{events.FindingOversized, 300.0, patched}, []any{item.Finding, item.MeasuredSeconds, item.Patch != ""}, kind)
	}
}

func TestRolesKeepTheirOwnTopics(t *testing.T) {
	master, worker := ended("PyTorchJob", day, 0), ended("PyTorchJob", day, 0)
	master.Shape, worker.Shape = "cpu=64,memory=1Gi", "cpu=64,memory=2Gi"
	worker.ExamplePod = "worker-a"
	observable := func(advice.Topic) bool { return true }
	open, changes := advice.Update(nil, measurements(master, worker), 9, observable)
	require.Len(t, changes, 2)
	assert.Equal(t, []string{master.Shape, worker.Shape}, []string{changes[0].Data.Shape, changes[1].Data.Shape})
	worker.ExamplePod = "worker-b"
	_, changes = advice.Update(open, measurements(master, worker), 9, observable)
	assert.Empty(t, changes)
}

func TestVerdicts(t *testing.T) {
	wellSized := usage("snug", wellSizedCPU, wellSizedMemory, 14*day)
	local := measurements(ended(advice.KindGang, 10*time.Second, time.Minute))
	local.Window = 2 * time.Minute
	gap := measurements(wellSized)
	gap.Covered = []advice.Span{{From: now.Add(-day), To: now}, {From: now.Add(-14 * day), To: now.Add(-12 * day)}, {From: now.Add(-time.Hour), To: now}}
	for _, c := range []struct {
		advice.Measurements
		waiting          int
		verdict, message string
	}{
		{measurements(usage("w", measure(2, 1, 1), wellSizedMemory, 14*day)), 3, advice.VerdictRequests, "CPU requests are 2.0 times"},
		{measurements(usage("w", wellSizedCPU, measure(8*gi, gi, gi), 14*day)), 0, advice.VerdictRequests, "memory requests are 8.0 times"},
		{measurements(usage("peaky", wellSizedCPU, measure(8*gi, gi, 7*gi), 14*day)), 0, advice.VerdictHealthy, "no gang waits"},
		{measurements(wellSized, usage("brief", measure(64, 1, 1), wellSizedMemory, time.Minute)), 2, advice.VerdictCoordination, "2 gangs wait"},
		{measurements(wellSized, usage("bare", measure(0, 50, 50), wellSizedMemory, 14*day)), 0, advice.VerdictHealthy, "1 request is too small"},
		{measurements(usage("bare", measure(0, 1, 1), measure(0, gi, gi), 14*day)), 0, advice.VerdictUnknown, "no container has a request"},
		{gap, 1, advice.VerdictUnknown, "covers 3d of the last 14d (21%), and a verdict needs half; a window of 2d would do"},
		{measurements(wellSized, ended("Deployment", 4*day, 10*day)), 0, advice.VerdictHealthy, "CPU requests are 1.1 times"},
		{measurements(ended("StatefulSet", 4*day, 10*day)), 0, advice.VerdictUnknown, "has been gone for over 1d"},
		{measurements(ended("Job", 4*day, 10*day)), 0, advice.VerdictRequests, "over 14d"},
		{measurements(slices.Repeat([]advice.Usage{ended("Job", 10*time.Minute, 13*day)}, 9)...), 0, advice.VerdictUnknown, "measured for 10m of the last 14d, and a verdict needs 1h; no shorter"},
		{measurements(ended("Job", 30*time.Minute, 13*day), ended("Job", 30*time.Minute, 2*day)), 0, advice.VerdictRequests, "over 14d"},
		{local, 0, advice.VerdictRequests, "over 2m"},
		{measurements(wellSized).ForQueue("another"), 0, advice.VerdictUnknown, "no usage"},
	} {
		report := advice.NewReport(c.Measurements, c.waiting)
		assert.Equal(t, c.verdict, report.Verdict, report.Message)
		assert.Contains(t, report.Message, c.message)
	}
}

func TestWasteCountsTimeAndBothResources(t *testing.T) {
	exact := measure(1, 1, 1)
	var order []string
	for _, item := range advice.RankByWaste([]advice.Usage{
		usage("brief", measure(65, 1, 1), advice.Measure{Missing: true}, time.Hour),
		usage("short", measure(1, 3, 3), advice.Measure{Missing: true}, 14*day),
		usage("steady", measure(2, 1, 1), advice.Measure{Missing: true}, 14*day),
		usage("roomy", exact, measure(9*gi, gi, gi), 14*day),
	}) {
		order = append(order, item.Workload+" "+item.Resource)
	}
	assert.Equal(t, []string{"roomy memory", "steady cpu", "brief cpu", "short cpu", "roomy cpu"}, order)
}

// applyPatch applies the patch in a kubectl command to an object.
func applyPatch[T any](t *testing.T, object *T, command string) {
	_, quoted, _ := strings.Cut(command, " --type strategic -p ")
	before, err := json.Marshal(object)
	require.NoError(t, err)
	after, err := strategicpatch.StrategicMergePatch(before, []byte(strings.Trim(quoted, "'")), object)
	require.NoError(t, err)
	*object = *new(T)
	require.NoError(t, json.Unmarshal(after, object))
}

// nearlyPinned would be Guaranteed, and so have its CPUs pinned, but for the memory request of the container main.
// That container's CPU request is only a default from its limit.
const nearlyPinned = `
initContainers: [{name: proxy, image: p, restartPolicy: Always, resources: {limits: {cpu: "1", memory: 1Gi}}}]
containers:
  - {name: main, image: m, resources: {requests: {memory: 8Gi}, limits: {cpu: "2", memory: 9Gi, nvidia.com/gpu: "1"}}}
  - {name: other, image: o, resources: {limits: {cpu: "4", memory: 1Gi}}}`

// templatePatchers has a function for each patchable kind. It puts a template in an object of the kind, applies a patch, and returns the template.
func templatePatchers(t *testing.T) map[string]func(corev1.PodTemplateSpec, string) corev1.PodTemplateSpec {
	return map[string]func(corev1.PodTemplateSpec, string) corev1.PodTemplateSpec{
		"Deployment": func(pod corev1.PodTemplateSpec, patch string) corev1.PodTemplateSpec {
			o := appsv1.Deployment{Spec: appsv1.DeploymentSpec{Template: pod}}
			applyPatch(t, &o, patch)
			return o.Spec.Template
		},
		"StatefulSet": func(pod corev1.PodTemplateSpec, patch string) corev1.PodTemplateSpec {
			o := appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: pod}}
			applyPatch(t, &o, patch)
			return o.Spec.Template
		},
		"DaemonSet": func(pod corev1.PodTemplateSpec, patch string) corev1.PodTemplateSpec {
			o := appsv1.DaemonSet{Spec: appsv1.DaemonSetSpec{Template: pod}}
			applyPatch(t, &o, patch)
			return o.Spec.Template
		},
		"CronJob": func(pod corev1.PodTemplateSpec, patch string) corev1.PodTemplateSpec {
			var o batchv1.CronJob
			o.Spec.JobTemplate.Spec.Template = pod
			applyPatch(t, &o, patch)
			return o.Spec.JobTemplate.Spec.Template
		},
	}
}

// nearlyPinnedPatches returns the patches that are advised for the containers of nearlyPinned, in a workload of the kind.
func nearlyPinnedPatches(t *testing.T, kind string) []string {
	var patches []string
	for name, u := range map[string]advice.Usage{
		"main": usage("w", measure(2, 2, 2), measure(8*gi, gi, gi), day), "other": usage("w", measure(4, 1, 1), wellSizedMemory, day),
		"proxy": usage("w", measure(1, 2, 2), measure(gi, gi, 2*gi), day),
	} {
		u.Kind = kind
		u.Container = name
		u.Init = name == "proxy"
		for _, item := range advice.SizeContainer(u) {
			if item.Patch != "" {
				require.True(t, strings.HasPrefix(item.Patch, "kubectl -n n patch "+strings.ToLower(kind)+" w "), item.Patch)
				patches = append(patches, item.Patch)
			}
		}
	}
	return patches
}

func TestAnySubsetOfPatchesAppliesAndPinsNothing(t *testing.T) {
	for kind, patched := range templatePatchers(t) {
		patches := nearlyPinnedPatches(t, kind)
		require.Len(t, patches, 4)
		var pod corev1.PodTemplateSpec
		for subset := range 1 << len(patches) {
			pod = corev1.PodTemplateSpec{}
			require.NoError(t, yaml.UnmarshalStrict([]byte(nearlyPinned), &pod.Spec))
			for i, patch := range patches {
				if subset>>i&1 == 1 {
					pod = patched(pod, patch)
				}
			}
			assert.Zero(t, model.PinnedCPUs(&pod.Spec))
		}
		slices.SortFunc(pod.Spec.Containers, func(a, b corev1.Container) int { return strings.Compare(a.Name, b.Name) })
		got, err := yaml.Marshal(pod.Spec)
		require.NoError(t, err)
		assert.YAMLEq(t, `
initContainers: [{name: proxy, image: p, restartPolicy: Always, resources: {requests: {cpu: "2", memory: 2400Mi}, limits: {memory: 2400Mi}}}]
containers:
  - {name: main, image: m, resources: {requests: {cpu: "2", memory: 1200Mi}, limits: {memory: 1200Mi, nvidia.com/gpu: "1"}}}
  - {name: other, image: o, resources: {requests: {cpu: "1"}, limits: {memory: 1Gi}}}`, string(got))
	}
}

func TestWhatCannotBePatchedGetsYAML(t *testing.T) {
	for _, owner := range [][2]string{{"Job", "train"}, {"Pod", "p"}, {"Deployment", "x'; echo\nimage: y"}} {
		u := usage(owner[1], measure(4, 1, 1), measure(8*gi, gi, gi), day)
		u.Kind = owner[0]
		assert.YAMLEq(t, "resources: {requests: {cpu: 1, memory: 1200Mi}, limits: {memory: 1200Mi}}", advice.SizeContainer(u)[0].Patch)
		assert.Contains(t, advice.SizeContainer(u)[0].Patch, "Keep the other keys")
		u.Kind = advice.KindGang
		assert.Contains(t, advice.SizeContainer(u)[0].Patch, "Keep the other keys")
		assert.YAMLEq(t, "resources: {cpu: 1, memory: 1200Mi}", advice.SizeContainer(u)[0].Patch)
	}
}

func TestOnlyMaterialChangesAreTold(t *testing.T) {
	var open []advice.OpenItem
	update := func(observable bool, r advice.Measurements) (kinds []events.Kind) {
		var changes []advice.Change
		open, changes = advice.Update(open, r, 2, func(advice.Topic) bool { return observable })
		for _, c := range changes {
			kinds = append(kinds, c.Kind)
		}
		return kinds
	}
	using := func(p95 float64) advice.Measurements {
		return measurements(usage("w", measure(2, p95, p95), wellSizedMemory, day))
	}
	ended := using(1)
	ended.At = now.Add(2 * day)
	assert.Empty(t, update(true, ended))
	assert.Equal(t, []events.Kind{events.AdviceOversized}, update(true, using(1)))
	assert.Empty(t, update(true, using(1.1)), "just across the threshold")
	assert.Empty(t, update(true, using(1)))
	assert.Equal(t, []events.Kind{events.AdviceOversized}, update(true, using(0.5)))
	assert.Equal(t, []events.Kind{events.AdviceUndersized}, update(true, using(3)))
	assert.Empty(t, update(false, measurements()))

	idle := using(3)
	idle.IdleGPUs = []events.IdleGPU{{GPU: "a", IdleSeconds: 2}, {GPU: "b", IdleSeconds: 1}}
	assert.Equal(t, []events.Kind{events.AdviceIdle}, update(true, idle), "there is room for one more")
	idle.IdleGPUs[0].IdleSeconds = 9999
	assert.Empty(t, update(true, idle))
	assert.Equal(t, []events.Kind{events.AdviceResolved, events.AdviceResolved}, update(true, measurements()))
	assert.Empty(t, open)
}

func TestHistogramsAgreeWithSortingOnTraces(t *testing.T) {
	for _, name := range []string{"gke-1", "gke-4", "gke-10", "gke-14"} {
		text, err := os.ReadFile(testkit.SharedData(t, "traces/usage/"+name+".csv"))
		require.NoError(t, err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(t, err)
		var samples []float64
		whole, pods := advice.Histogram{}, []advice.Histogram{{}, {}, {}}
		for i, row := range rows[1:] {
			v, err := strconv.ParseFloat(row[slices.Index(rows[0], "max_containers_cpu_usage")], 64)
			require.NoError(t, err)
			samples = append(samples, v)
			pods[3*i/len(rows)].Observe(v)
		}
		for _, pod := range pods {
			whole.Add(pod)
		}
		slices.Sort(samples)
		p95 := samples[(95*len(samples)+99)/100-1]
		assert.InEpsilon(t, p95, whole.Quantile(0.95), 0.01, name)
		assert.InEpsilon(t, slices.Max(samples), whole.Quantile(1), 0.01, name)
		recommended := resource.MustParse(advice.SizeContainer(usage(name, measure(0.5, whole.Quantile(0.95), 0), wellSizedMemory, day))[0].Recommended)
		assert.InDelta(t, 1.05, recommended.AsApproximateFloat64()/p95, 0.06, name)
	}
}

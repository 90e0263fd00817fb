//go:build e2e

package advise_test

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const tenants = `
queues:
  - {name: shop, namespaces: [shop]}
  - {name: snug, namespaces: [snug, both]}
  - {name: new, namespaces: [new]}
  - {name: ml, namespaces: [ml, both]}
clusters: [{name: sim, simulated: {nodes: [{name: a, resources: {cpu: 4}}]}}]
`

const oddName = "a\"b\\c|.*'}\n"

var twoWeeks = lifetime{from: 14 * day}

// addShop adds a Deployment that asks for ten times what it uses, and has been rolled out twice.
func (s *scrapes) addShop() {
	web := func(pod, set string, l lifetime, request, cpu float64) containerRun {
		return containerRun{namespace: "shop", pod: pod, owner: "ReplicaSet/" + set, lifetime: l, cpuRequest: request, miRequest: 4096, cpu: constant(cpu), mi: constant(500)}
	}
	spiky := web("web-1-a", "web-1", lifetime{from: 14 * day, to: 7 * day}, 8, 0.1)
	spiky.resetAt = 10 * day
	spiky.mi = func(ago time.Duration) float64 {
		if ago == 9*day {
			return 1000
		}
		return 500
	}
	s.addRun(spiky)
	s.addRun(web("web-2-a", "web-2", lifetime{from: 7*day + 3*time.Hour, to: 7 * day}, 8, 3)) // one bad Pod is under 5% of the samples
	s.addRun(web("web-3-a", "web-3", lifetime{from: 7 * day, to: 2 * day}, 2, 0.2))
	s.addRun(web("web-3-a", "web-3", lifetime{from: 2 * day}, 2, 0.2)) // its container has restarted
	for _, set := range []string{"web-1", "web-2", "web-3"} {
		s.addOwner("kube_replicaset_owner", fmt.Sprintf(`namespace="shop",replicaset=%q`, set), "Deployment/web", twoWeeks)
	}
	for _, whole := range []string{``, `,container="POD"`} {
		s.addSeries(`container_memory_working_set_bytes{namespace="shop",pod="web-3-a"`+whole+`}`, lifetime{from: day}, constant(9000*mi))
	}
	s.addRun(containerRun{
		namespace: "shop", pod: "web-3-a", container: "proxy", init: true, lifetime: lifetime{from: day},
		cpuRequest: 0.05, miRequest: 64, cpu: constant(0.1), mi: constant(100),
	})
	s.addStateMetric("kube_pod_container_resource_requests", `namespace="shop",pod="finished",container="main",resource="cpu"`, twoWeeks, 64)
	s.addRun(containerRun{namespace: "shop", pod: oddName, lifetime: lifetime{from: day}, cpu: constant(0.3), mi: constant(100)})
}

// addResizedStatefulSet adds a StatefulSet whose request was corrected. Its Pods kept their names.
func (s *scrapes) addResizedStatefulSet() {
	for request, l := range map[float64]lifetime{16: {from: 14 * day, to: 5 * day}, 1: {from: 5 * day}} {
		for i := range 8 {
			s.addRun(containerRun{namespace: "snug", pod: fmt.Sprint("db-", i), owner: "StatefulSet/db", lifetime: l, cpuRequest: request, miRequest: 1024, cpu: constant(0.9), mi: constant(800)})
		}
	}
}

// addNightlyCronJob adds a CronJob that began two days ago, and whose Pods live for three minutes.
func (s *scrapes) addNightlyCronJob() {
	for n := range time.Duration(2) {
		job := fmt.Sprintf("report-%d", n)
		l := lifetime{from: (n + 1) * day, to: (n+1)*day - 3*time.Minute, every: 15 * time.Second}
		s.addRun(containerRun{namespace: "new", pod: job + "-x", owner: "Job/" + job, lifetime: l, cpuRequest: 16, miRequest: 128, cpu: constant(4), mi: constant(100)})
		s.addOwner("kube_job_owner", fmt.Sprintf(`namespace="new",job_name=%q`, job), "CronJob/report", l)
	}
	// The CronJob's minutes alone would be too few for a verdict.
	s.addRun(containerRun{
		namespace: "new", pod: "backfill", lifetime: lifetime{from: 38 * time.Hour, to: 36 * time.Hour, every: time.Minute},
		cpuRequest: 0.5, miRequest: 128, cpu: constant(0.1), mi: constant(100),
	})
}

func (s *scrapes) addGPUs() {
	const exporter = `namespace="gpu-operator",pod="nvidia-dcgm-exporter-x"`
	held := func(pod string) string {
		return fmt.Sprintf(`%s,exported_namespace="ml",exported_pod=%q`, exporter, pod)
	}
	s.addOwner("kube_pod_owner", `namespace="ml",pod="notebook-0"`, "StatefulSet/notebook", twoWeeks)
	s.addGPU("GPU-eleven", held("notebook-0"), lifetime{from: 14 * day, to: 11*day + time.Minute}, 90)
	s.addGPU("GPU-eleven", held("notebook-0"), lifetime{from: 11*day - time.Minute}, 0)
	s.addGPU("GPU-gap", `namespace="ml",pod="gap"`, lifetime{from: 5*day - 10*time.Minute, to: 4 * day}, 0)
	s.addGPU("GPU-gap", `namespace="ml",pod="gap"`, lifetime{from: day}, 0)
	s.addGPU("GPU-passed-on", held("before"), lifetime{from: 3 * day, to: 3*time.Hour + time.Minute}, 0)
	s.addGPU("GPU-passed-on", held("after"), lifetime{from: 3*time.Hour - time.Minute}, 0)
	s.addGPU("GPU-freed", held("gone"), lifetime{from: day, to: 30 * time.Minute}, 0)
	s.addGPU("GPU-freed", exporter, lifetime{from: 20 * time.Minute}, 0)
	s.addGPU("GPU-free", exporter, lifetime{from: day}, 0)
	s.addGPU("GPU-busy", held("train"), lifetime{from: day}, 70)
	s.addGPU("GPU-unheard", held("unheard"), lifetime{from: 3 * day, to: day}, 0)
	s.addGPU("GPU-finished", held("done"), lifetime{from: day}, 0)
	s.addSeries(`kube_pod_status_phase{namespace="ml",pod="done",phase="Succeeded"}`, lifetime{from: time.Hour, to: -10 * time.Minute, every: time.Minute}, constant(1))
}

func (s *installation) submit(queue, file string, until events.Kind) string {
	c, err := client.New(s.nc)
	require.NoError(s, err)
	e, err := c.Submit(s.Context(), queue, events.Submission{File: []byte(file)})
	require.NoError(s, err)
	require.Empty(s, e.Verdict.Errors)
	id := e.Verdict.Gangs[0].ID
	testkit.Until(s, "the gang is "+string(until), func() bool {
		g, err := query.Get.Ask(s.Context(), s.nc, queue, query.GangRequest{ID: id}, testkit.Patience)
		require.NoError(s, err)
		return string(g.State) == string(until) && (until != events.Queued || g.Reason != "")
	})
	return id
}

func describeItems(a query.Advice) (all []string) {
	for _, i := range a.Items {
		all = append(all, fmt.Sprintf("%s/%s %s %s %s: requested %s p95 %s peak %s recommended %s",
			i.Kind, i.Workload, i.Container, i.Resource, i.Finding, i.Requested, i.P95, i.Peak, i.Recommended))
	}
	return all
}

func TestAFortnightInPrometheus(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, tenants)
	s.serve(slices.DeleteFunc(app.Services(), func(name string) bool { return name == "advise" })...)
	llama := s.submit("ml", "{name: llama, namespace: both, roles: [{name: driver, image: x, resources: {cpu: 1}}, {count: 2, image: x, resources: {cpu: 1}}]}", events.Succeeded)

	data := &scrapes{now: time.Now()}
	data.addShop()
	data.addResizedStatefulSet()
	data.addNightlyCronJob()
	data.addGPUs()
	for rank, cpu := range []float64{0.1, 1, 1} {
		data.addRun(containerRun{namespace: "both", pod: "armada-" + ids.Job(llama, rank) + "-0", lifetime: lifetime{from: day}, cpuRequest: 1, miRequest: 128, cpu: constant(cpu), mi: constant(100)})
	}
	data.addRun(containerRun{namespace: "both", pod: "whose", lifetime: lifetime{from: day}, cpuRequest: 1, miRequest: 128, cpu: constant(0.1), mi: constant(100)})
	// The StatefulSet's Pods together are more than this, so their batch is halved.
	url, stop := testbed.Prometheus(t, data.String(), "--query.max-samples=20000")
	s.configure(tenants + "advise: {prometheus: {url: '" + url + "'}}")
	owner := s.serve("advise")

	t.Run("an oversized Deployment", func(t *testing.T) { checkOversizedDeployment(t, s) })
	t.Run("some query was too large", func(t *testing.T) {
		response, err := http.Get(url + "/metrics")
		require.NoError(t, err)
		metrics, err := io.ReadAll(response.Body)
		require.NoError(t, errors.Join(err, response.Body.Close()))
		assert.Contains(t, string(metrics), `prometheus_http_requests_total{code="422"`)
	})
	t.Run("well sized, and then with a waiting gang", func(t *testing.T) { checkWellSizedStatefulSet(t, s) })
	t.Run("too new to judge, and shorter than a step", func(t *testing.T) {
		a := s.ask("new", "")
		assert.Equal(t, advice.VerdictUnknown, a.Verdict)
		assert.Regexp(t, `^the data covers 2d(1h)? of the last 14d \(14%\), and a verdict needs half; a window of 4d would do$`, a.Message)
		assert.Equal(t, "CronJob/report main cpu oversized: requested 16 p95 4 peak 4 recommended 4", describeItems(a)[0])
		assert.Equal(t, advice.VerdictRequests, s.ask("new", "4d").Verdict)
	})
	t.Run("idle GPUs", func(t *testing.T) { checkIdleGPUs(t, s, data) })
	t.Run("in a shared namespace, a tenant has only its gangs", func(t *testing.T) {
		a := s.ask("ml", "")
		require.Len(t, a.Items, 4)
		assert.Equal(t, "Gang/llama driver cpu oversized: requested 1 p95 100m peak 100m recommended 100m", describeItems(a)[0])
		assert.Equal(t, "Gang/llama worker cpu well-sized: requested 1 p95 1 peak 1 recommended 1", describeItems(a)[3])
		assert.InDelta(t, 2, a.Items[3].Replicas, 0.11)
		assert.True(t, slices.ContainsFunc(s.ask("", "").Items, func(i events.Sizing) bool { return i.Workload == "whose" && i.Queue == events.SharedQueue }))
	})
	t.Run("events", func(t *testing.T) {
		want := []string{
			"shop web oversized", "shop web oversized", "shop web undersized", "shop web undersized", "shop " + oddName + " undersized", "shop " + oddName + " undersized",
			"ml llama oversized", "ml notebook idle", "ml gap idle", "ml after idle", "_shared whose oversized",
		}
		published := func() (all []string) {
			for _, e := range s.published() {
				all = append(all, fmt.Sprint(e.Queue(), " ", e.Advice.Workload, " ", e.Kind))
			}
			return all
		}
		testbed.Eventually(t, func(c assert.TestingT) { assert.ElementsMatch(c, want, published()) })

		owner.Close()
		stop()
		owner = s.serve("advise")
		_, err := s.tryAsk("shop", query.AdviceRequest{})
		require.ErrorIs(t, err, query.ErrUnavailable)
		require.ErrorContains(t, err, "no answer from Prometheus at "+strings.TrimPrefix(url, "http://"))
		owner.Close()
		assert.ElementsMatch(t, want, published(), "an unreachable Prometheus resolves nothing")
	})
}

func checkOversizedDeployment(t *testing.T, s *installation) {
	a := s.ask("shop", "")
	assert.Equal(t, advice.VerdictRequests, a.Verdict, a.Message)
	assert.InDelta(t, 1, a.Coverage, 0.01)
	require.Equal(t, []string{
		"Deployment/web main cpu oversized: requested 2 p95 200m peak 3 recommended 200m",
		"Deployment/web main memory oversized: requested 4Gi p95 500Mi peak 1000Mi recommended 1200Mi",
		"Pod/" + oddName + " main cpu undersized: requested 0 p95 300m peak 300m recommended 300m",
		"Deployment/web proxy cpu undersized: requested 50m p95 100m peak 100m recommended 100m",
		"Pod/" + oddName + " main memory undersized: requested 0 p95 100Mi peak 100Mi recommended 120Mi",
		"Deployment/web proxy memory undersized: requested 64Mi p95 100Mi peak 100Mi recommended 120Mi",
	}, describeItems(a))
	assert.Equal(t, "1800m", a.Items[0].Unused)
	assert.Contains(t, a.Items[3].Patch, `"initContainers":[{"name":"proxy"`)
	assert.Empty(t, a.IdleGPUs)
	assert.Equal(t, "500Mi", s.ask("shop", "3d").Items[1].Peak, "the spike was before this window")
}

func checkWellSizedStatefulSet(t *testing.T, s *installation) {
	a := s.ask("snug", "")
	assert.Equal(t, advice.VerdictHealthy, a.Verdict, a.Message)
	assert.Equal(t, []string{
		"StatefulSet/db main cpu well-sized: requested 1 p95 900m peak 900m recommended 900m",
		"StatefulSet/db main memory well-sized: requested 1Gi p95 800Mi peak 800Mi recommended 920Mi",
	}, describeItems(a))
	assert.InDelta(t, 8, a.Items[0].Replicas, 0.11)
	const whole = "{annotations: {muster.dev/simulated-duration: 1h}, roles: [{image: x, resources: {cpu: 4}}]}"
	s.submit("snug", whole, events.Running)
	s.submit("snug", whole, events.Queued)
	a = s.ask("snug", "")
	assert.Equal(t, advice.VerdictCoordination, a.Verdict)
	assert.Equal(t, "over 14d, CPU requests are 1.1 times p95 usage and memory requests are 1.3 times p95 usage, yet 1 gang waits for room", a.Message)
	long := s.ask("snug", "90d")
	assert.InEpsilon(t, a.Items[0].RanSeconds, long.Items[0].RanSeconds, 0.01)
	assert.Equal(t, advice.VerdictUnknown, long.Verdict)
}

func checkIdleGPUs(t *testing.T, s *installation, data *scrapes) {
	idle := s.ask("ml", "").IdleGPUs
	require.Len(t, idle, 3)
	for i, want := range []struct {
		what        string
		since, idle time.Duration
	}{
		{"GPU-eleven notebook-0 StatefulSet/notebook", 11 * day, 11 * day},
		{"GPU-gap gap Pod/gap", 5 * day, 2 * day},
		{"GPU-passed-on after Pod/after", 3 * time.Hour, 3 * time.Hour},
	} {
		g := idle[i]
		assert.Equal(t, want.what+" ml node-1 H100", fmt.Sprintf("%s %s %s/%s %s %s %s", g.GPU, g.Pod, g.Kind, g.Workload, g.Namespace, g.Node, g.Model))
		assert.False(t, g.AtLeast, g.GPU)
		assert.InDelta(t, want.idle.Seconds(), g.IdleSeconds, 1200, g.GPU)
		assert.WithinDuration(t, data.now.Add(-want.since), g.IdleSince, 20*time.Minute, g.GPU)
	}
}

func TestWorkloadsThatCouldMislead(t *testing.T) {
	t.Parallel()
	data := &scrapes{now: time.Now()}
	add := func(namespace, pod, container, owner string, l lifetime, request, cpu float64) {
		data.addRun(containerRun{namespace: namespace, pod: pod, container: container, owner: owner, lifetime: l, cpuRequest: request, miRequest: 128, cpu: constant(cpu), mi: constant(100)})
	}
	add("ray", "head", "ray-head", "RayCluster/rc", lifetime{from: day}, 32, 0.5)
	add("ray", "worker", "ray-worker", "RayCluster/rc", lifetime{from: day / 2}, 4, 4)
	add("torch", "master", "pytorch", "PyTorchJob/bert", lifetime{from: day}, 1, 0.9)
	add("torch", "worker-a", "pytorch", "PyTorchJob/bert", lifetime{from: day, to: day / 2}, 16, 15)
	add("torch", "worker-b", "pytorch", "PyTorchJob/bert", lifetime{from: day / 2}, 16, 15)
	add("torch", "resized", "pytorch", "PyTorchJob/bert", lifetime{from: 3 * day, to: 2 * day}, 64, 15)
	add("mesh", "db-old", "removed", "StatefulSet/db", lifetime{from: day, to: day / 2}, 1, 1)
	add("mesh", "db-0", "proxy", "StatefulSet/db", lifetime{from: day}, 2, 1)
	add("mesh", "db-1", "main", "StatefulSet/db", lifetime{from: day / 2}, 1, 1)
	add("mesh", "deleted", "main", "DaemonSet/old", lifetime{from: 11 * day, to: 10 * day}, 32, 1)
	for i := range 20 {
		add("young", fmt.Sprint("web-", i), "main", "DaemonSet/web", lifetime{from: 10 * time.Minute, to: 5 * time.Minute, every: 30 * time.Second}, 4, 0.1)
	}
	add("blip", "once", "main", "Job/once", lifetime{from: 13 * day, to: 13*day - 10*time.Minute, every: 30 * time.Second}, 4, 0.1)
	add("blip", "later", "main", "Job/once", lifetime{from: 12 * day, to: 12*day - 5*time.Minute, every: 30 * time.Second}, 4, 0.1)
	add("steady", "db-0", "main", "StatefulSet/db", twoWeeks, 1, 1)
	data.addSeries(`container_memory_working_set_bytes{namespace="unseen",pod="api",container="main"}`, lifetime{from: day}, constant(mi))
	data.addGPU("GPU-long", `namespace="steady",pod="db-0"`, lifetime{from: 4 * day, every: 5 * time.Minute}, 0)
	url, _ := testbed.Prometheus(t, data.String())
	s := newInstallation(t, "advise: {prometheus: {url: '"+url+"'}}")
	s.serve("advise", "gateway")
	cpu := func(queue string) (all []string) {
		for _, i := range s.ask(queue, "").Items {
			if i.Resource == advice.CPU {
				all = append(all, strings.TrimSpace(fmt.Sprintln(i.Container, i.Requested, i.P95, i.Finding, i.ExamplePod, i.Shape)))
			}
		}
		return all
	}

	assert.Equal(t, []string{"ray-head 32 500m oversized head cpu=32,memory=128Mi", "ray-worker 4 4 well-sized worker cpu=4,memory=128Mi"}, cpu("ray"))
	assert.Contains(t, s.ask("ray", "").Items[0].Patch, `"ray-head" of Pods like "head"`)
	assert.Equal(t, []string{"pytorch 16 15 well-sized worker-b cpu=16,memory=128Mi", "pytorch 1 900m well-sized master cpu=1,memory=128Mi"}, cpu("torch"))
	assert.Equal(t, []string{"proxy 2 1 oversized", "main 1 1 well-sized"}, cpu("mesh"))

	young := s.ask("young", "").Items[0]
	assert.InDelta(t, 300, young.MeasuredSeconds, 600, "replicas do not add to it")
	assert.Empty(t, young.Patch)

	blip := s.ask("blip", "")
	assert.Equal(t, advice.VerdictUnknown, blip.Verdict)
	assert.Regexp(t, `^these workloads were measured for [1-3]\dm of the last 14d`, blip.Message)
	assert.NotEmpty(t, blip.Items[0].Patch)

	assert.Empty(t, s.ask("unseen", "").Items)
	for queue, named := range map[string]bool{"unseen": true, "": true, "ray": false} {
		assert.Equal(t, named, strings.Contains(s.ask(queue, "").Message, "namespace unseen is left out"), queue)
	}

	for window, want := range map[string]string{"14d": "^4d$", "3d": "^at least 3d$", "30m": "^at least (1h5.m|2h)$"} {
		idle := s.ask("steady", window).IdleGPUs
		require.Len(t, idle, 1, window)
		assert.Regexp(t, want, advice.FormatIdleTime(idle[0]))
	}
}

func TestAWindowOfMorePointsThanOneQueryMayHave(t *testing.T) {
	t.Parallel()
	data := &scrapes{now: time.Now()}
	data.addRun(containerRun{
		namespace: "shop", pod: "old", lifetime: lifetime{from: 60 * day, every: 30 * time.Minute},
		cpuRequest: 4, miRequest: 128, cpu: constant(1), mi: constant(100),
	})
	url, _ := testbed.Prometheus(t, data.String())
	s := newInstallation(t, tenants+"advise: {window: 90d, prometheus: {url: '"+url+"'}}")
	s.serve("advise", "gateway")
	a := s.ask("shop", "")
	assert.Equal(t, advice.VerdictRequests, a.Verdict)
	assert.InDelta(t, 2.0/3, a.Coverage, 0.01)
	assert.InEpsilon(t, (60 * day).Seconds(), a.Items[0].RanSeconds, 0.01)
}

func column(t *testing.T, rows [][]string, name string) (values []float64) {
	for _, row := range rows[1:] {
		v, err := strconv.ParseFloat(row[slices.Index(rows[0], name)], 64)
		require.NoError(t, err)
		values = append(values, v)
	}
	return values
}

// Each row of a trace is stretched over five minutes, so that a step's mean is exactly the row's figure.
func TestTracesGiveTheirOwnPercentiles(t *testing.T) {
	t.Parallel()
	const step = 5 * time.Minute
	data := &scrapes{now: time.Now().Truncate(step)}
	want := map[string][3]float64{} // the request, p95 and peak
	for _, name := range []string{"gke-1", "gke-4", "gke-10", "gke-14"} {
		text, err := os.ReadFile(testkit.SharedData(t, "traces/usage/"+name+".csv"))
		require.NoError(t, err)
		rows, err := csv.NewReader(strings.NewReader(string(text))).ReadAll()
		require.NoError(t, err)
		cpu, memory := column(t, rows, "avg_container_cpu_usage"), column(t, rows, "max_containers_mem_usage_mi")
		cpuRequest, miRequest := column(t, rows, "avg_container_cpu_request")[len(cpu)-1], column(t, rows, "avg_container_mem_request_mi")[len(cpu)-1]
		for third := range 3 { // Pods replace one another
			from, to := len(cpu)*(3-third)/3, len(cpu)*(2-third)/3
			row := func(ago time.Duration) int { return len(cpu) - 1 - int(ago/step) }
			data.addRun(containerRun{
				namespace: "default", pod: fmt.Sprint(name, "-", third), owner: "DaemonSet/" + name, cpuRequest: cpuRequest, miRequest: miRequest,
				lifetime: lifetime{from: time.Duration(from)*step - 30*time.Second, to: time.Duration(to) * step, every: time.Minute},
				cpu:      func(ago time.Duration) float64 { return cpu[row(ago)] }, mi: func(ago time.Duration) float64 { return memory[row(ago)] },
			})
		}
		for name, f := range map[string]struct {
			samples       []float64
			request, unit float64
		}{name + " cpu": {cpu, cpuRequest, 1}, name + " memory": {memory, miRequest, mi}} {
			sorted := slices.Sorted(slices.Values(f.samples))
			want[name] = [3]float64{f.request * f.unit, sorted[int(math.Ceil(0.95*float64(len(sorted))))-1] * f.unit, slices.Max(sorted) * f.unit}
		}
	}
	url, _ := testbed.Prometheus(t, data.String())
	s := newInstallation(t, tenants+"advise: {prometheus: {url: '"+url+"'}}")
	s.serve("advise", "gateway")
	items := s.ask("", "").Items
	require.Len(t, items, len(want))
	for _, item := range items {
		name := item.Workload + " " + item.Resource
		rounding := map[string]float64{"cpu": 0.0005, "memory": mi}[item.Resource]
		t.Logf("%s: requested, p95 and peak are %s, %s and %s; by sorting, %.4g", name, item.Requested, item.P95, item.Peak, want[name])
		for i, text := range []string{item.Requested, item.P95, item.Peak} {
			got := resource.MustParse(text)
			assert.InDelta(t, want[name][i], got.AsApproximateFloat64(), 0.01*want[name][i]+rounding, name)
		}
	}
}

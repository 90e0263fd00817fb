package advise

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
)

// batchSteps bounds Pods times steps in one query. For each container in a Pod, that is about 10 MB of
// JSON, and a hundredth of the samples that Prometheus will load by default.
const batchSteps = 400_000

type object struct{ kind, name string }

// namespace is what a survey knows of one. Its Pods are merged here and not in PromQL, where
// a join fails on one duplicate series, and drops the Pods that have no owner.
type namespace struct {
	survey
	name        string
	controllers map[object]object
	pods        map[string]*pod
	// described says that kube-state-metrics has told of some Pod.
	described bool
}

func (s survey) namespace(ctx context.Context, name string) (*namespace, error) {
	n := &namespace{survey: s, name: name, controllers: map[object]object{}, pods: map[string]*pod{}}
	for _, owned := range []struct{ kind, metric, label string }{
		{advice.KindPod, "kube_pod_owner", "pod"}, {"ReplicaSet", "kube_replicaset_owner", "replicaset"}, {"Job", "kube_job_owner", "job_name"},
	} {
		found, err := s.instant(ctx, s.at, fmt.Sprintf(
			`sort(sum by (%s, owner_kind, owner_name) (count_over_time(%s{%s,owner_is_controller!="false",owner_kind!~"|<none>|Node"}[%s])))`,
			owned.label, owned.metric, in(name), model.Duration(s.window)))
		if err != nil {
			return nil, err
		}
		for _, f := range found { // of several owners, the one that had it longest comes last
			n.controllers[object{owned.kind, label(f.Metric, owned.label)}] = object{label(f.Metric, "owner_kind"), label(f.Metric, "owner_name")}
			n.described = true
		}
	}
	selector := "{" + in(name) + "," + realContainers + "}"
	pods, err := s.values(ctx, "pod", s.at.Add(-s.window), s.at, cpuMetric+selector, memoryMetric+selector)
	if err != nil {
		return nil, err
	}
	for batch := range slices.Chunk(pods, min(500, batchSteps/int(s.window/s.step()+1))) {
		if err := halving(batch, func(batch []string) error { return n.readPods(ctx, batch) }); err != nil {
			return nil, err
		}
	}
	return n, nil
}

func label(m model.Metric, name string) string { return string(m[model.LabelName(name)]) }

// workloads says whose each of some Pods is.
func (n *namespace) workloads(pods []string) map[string]membership {
	found, members := map[string]membership{}, map[object][]string{}
	for _, pod := range pods {
		top := object{advice.KindPod, pod}
		if _, owned := n.controllers[top]; !owned {
			if m, ok := n.owners.submitted(n.name, pod); ok {
				found[pod] = m
				continue
			}
		}
		for range 2 { // a Deployment or a CronJob is two above its Pods
			top = cmp.Or(n.controllers[top], top)
		}
		members[top] = append(members[top], pod)
	}
	for top, pods := range members {
		owner := events.Owner{Queue: n.owners.queue(n.name, pods), Namespace: n.name, Kind: top.kind, Workload: top.name}
		for _, pod := range pods {
			found[pod] = membership{Owner: owner}
		}
	}
	return found
}

// usage merges the Pods of each workload.
func (n *namespace) usage() (usage []advice.Usage) {
	replicas := map[membership][]*pod{}
	for name, m := range n.workloads(slices.Collect(maps.Keys(n.pods))) {
		replicas[m] = append(replicas[m], n.pods[name])
	}
	for m, pods := range replicas {
		// The newest Pod has the requests of today.
		slices.SortFunc(pods, func(a, b *pod) int {
			return cmp.Or(b.last().Compare(a.last()), b.slots[0].Compare(a.slots[0]), b.created.Compare(a.created), cmp.Compare(a.name, b.name))
		})
		names := containersOf(m.Kind, pods)
		for _, name := range names {
			for shape, alike := range byShape(m.Kind, pods, name) {
				u := n.merge(alike, name)
				u.Owner, u.Container = m.Owner, cmp.Or(m.role, name)
				if m.role != "" && len(names) > 1 {
					u.Container += "/" + name
				}
				if shape != "" {
					u.Shape, u.ExamplePod = shape, alike[0].name
				}
				if u.Ran > 0 {
					usage = append(usage, u)
				}
			}
		}
	}
	return usage
}

// containersOf names those that a workload still has, given its Pods, the newest first. With one
// template, a container that only earlier Pods had was removed. With several, it is another role's.
func containersOf(kind string, pods []*pod) (names []string) {
	for _, p := range pods {
		if !advice.OneTemplate(kind) || p.last().Equal(pods[0].last()) {
			names = slices.AppendSeq(names, maps.Keys(p.containers))
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// byShape groups the Pods that have a container, keeping the newest first. Roles may share a container's
// name, and no metric names a Pod's role, so requests stand for it. They outlast any one Pod.
func byShape(kind string, pods []*pod, name string) map[string][]*pod {
	if advice.OneTemplate(kind) {
		return map[string][]*pod{"": pods}
	}
	shapes := map[string][]*pod{}
	var newest time.Time
	for _, p := range pods {
		c := p.containers[name]
		if c == nil {
			continue
		}
		if len(shapes) == 0 {
			newest = p.last()
		}
		// A shape that stopped long before the others has been resized.
		if shape := "cpu=" + advice.Cores(c.cpuRequest) + ",memory=" + advice.Bytes(c.memoryRequest); shapes[shape] != nil || advice.Recent(p.last(), newest) {
			shapes[shape] = append(shapes[shape], p)
		}
	}
	return shapes
}

// merge pools one container's samples over Pods, the newest first.
func (n *namespace) merge(pods []*pod, name string) (u advice.Usage) {
	cpu, memory, slots := advice.Histogram{}, advice.Histogram{}, map[time.Time]bool{}
	described := false
	for _, p := range pods {
		c := p.containers[name]
		if c == nil {
			continue
		}
		// kube-state-metrics may have missed a Pod, which is not to say that it had no requests.
		if _, owned := n.controllers[object{advice.KindPod, p.name}]; !described && (owned || p.requests) {
			u.CPU.Requested, u.Memory.Requested, u.Init, described = c.cpuRequest, c.memoryRequest, c.init, true
		}
		cpu.Add(c.cpu)
		memory.Add(c.memory)
		u.Memory.Peak, u.Measured = max(u.Memory.Peak, c.peak), append(u.Measured, c.measured...)
		for _, end := range p.slots {
			slots[end] = true
		}
	}
	u.CPU.P95, u.CPU.Peak, u.CPU.Missing = cpu.Quantile(0.95), cpu.Quantile(1), len(cpu) == 0
	u.Memory.P95, u.Memory.Missing = min(memory.Quantile(0.95)*advice.Mi, u.Memory.Peak), len(memory) == 0
	ends := slices.SortedFunc(maps.Keys(slots), time.Time.Compare)
	u.First, u.Last = ends[0].Add(-n.slot()), ends[len(ends)-1]
	u.Ran = time.Duration(max(cpu.Count(), memory.Count())) * n.step()
	u.Measured = u.Measured.Joined()
	u.Active = min(u.Ran, u.Measured.Since(time.Time{}))
	return u
}

// slots are the ends of those in which any Pod was measured.
func (n *namespace) slots() map[time.Time]bool {
	slots := map[time.Time]bool{}
	for _, p := range n.pods {
		for _, end := range p.slots {
			slots[end] = true
		}
	}
	return slots
}

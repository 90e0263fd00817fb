package manifest

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// judge reports a workload's gang, and what would keep it from starting.
func (r *reader) judge(g *group) {
	read, pool := r.read(g)
	if pool.Slurm != nil {
		r.refusePinning(g)
	}
	home, size, least := g.home(), len(g.pods), read.Roster.Min
	kind, minField := g.key.Kind, "minMember"
	if g.source != nil && kind == "PodGroup" && g.source.kind == "Job" { // Volcano's
		kind, minField = g.source.kind, "minAvailable"
	}
	r.Gangs = append(r.Gangs, Gang{File: home.file, Kind: kind, Name: g.key.Name, Size: size, Min: least})
	if g.delay != nil && least > 1 && size >= least && size-g.late < least {
		r.find(g.delay.at, workload.NeverComplete, "%s, so the gang can never be complete; %s", g.delay.why, g.delay.cure)
	}
	for _, f := range read.Findings {
		at := home
		if f.Pod != nil && f.Path != "metadata.namespace" {
			at = g.batches[f.Pod].place
		}
		if f.Code != workload.MembersMissing || !r.unreadPods {
			r.find(at.at(f.Path), f.Code, "%s", f.Message)
		}
	}
	switch {
	case g.source == nil && least == 0 && !r.unreadGroups:
		r.find(home.at("metadata"), MissingPodGroup, "%s %s/%s is not in these files; its Pods will wait until it exists", g.key.Kind, g.key.Namespace, g.key.Name)
	case size < least && len(read.Faults) == 0 && !r.unreadPods:
		r.find(home.at(strings.Replace(read.MinPath, "minMember", minField, 1)), workload.MembersMissing, "the files have %d of the %d Pods that %s %s/%s needs; it will wait for the rest",
			size, least, g.key.Kind, g.key.Namespace, g.key.Name)
	}
}

// home is the workload's object, or failing that its first Pod's template.
func (g *group) home() place {
	if g.source != nil {
		return g.source.body
	}
	return g.batches[g.pods[0]].place
}

// read tries each cluster, since a file does not say which it is for, and takes the first that
// suits best. Slurm's rules have no say in that, or a native pool would hide what breaks them.
func (r *reader) read(g *group) (best workload.Reading, pool config.Pool) {
	settings := *r.settings
	asksForMuster := func(pod *corev1.Pod) bool { return slices.Contains(settings.SchedulerNames, schedulerOf(&pod.Spec)) }
	if len(g.pods) > 0 && !slices.ContainsFunc(g.pods, asksForMuster) {
		settings.SchedulerNames = append(slices.Clip(settings.SchedulerNames), schedulerOf(&g.pods[0].Spec))
	}
	readIn := func(cluster config.Cluster) workload.Reading {
		reader := workload.Reader{Config: &settings, Cluster: cluster, Objects: g}
		return reader.Read(reader.Identify(g.key))
	}
	settings.Pools = nil // so that every one is native
	var chosen config.Cluster
	for i, cluster := range r.clusters() {
		if read := readIn(cluster); i == 0 || len(read.Faults) < len(best.Faults) {
			best, chosen = read, cluster
		}
		if len(best.Faults) == 0 {
			break
		}
	}
	settings.Pools = r.settings.Pools
	pool = settings.Pool(chosen.Pool)
	if pool.Slurm != nil {
		best = readIn(chosen)
	}
	return best, pool
}

// clusters imagines one in each pool if the configuration has none of Kubernetes.
func (r *reader) clusters() []config.Cluster {
	clusters := slices.DeleteFunc(slices.Clone(r.settings.Clusters), func(c config.Cluster) bool { return c.Kubernetes == nil })
	if len(clusters) == 0 {
		for _, pool := range r.settings.Pools {
			clusters = append(clusters, config.Cluster{Pool: pool.Name})
		}
	}
	return clusters
}

package manifest

import (
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// checkWorkload reports a workload's gang, and what would keep the gang from starting.
func (l *linter) checkWorkload(w *fileWorkload) {
	reading, pool := l.readInBestCluster(w)
	if pool.Slurm != nil {
		l.rejectPinning(w)
	}
	gang := Gang{File: w.location().file, Kind: w.key.Kind, Name: w.key.Name, Size: len(w.pods), Min: reading.Roster.Min}
	if choice := reading.Roster.Choice; choice != nil && len(choice.Groups) > 0 {
		gang.Min = fewestPods(*choice)
	}
	minPath := reading.MinPath
	if w.isGeneratedPodGroup() { // report the object that the user wrote
		gang.Kind = w.source.kind
		minPath = w.source.podGroupMinPath
	}
	if w.source != nil && w.source.maker != nil && w.source.meta.Name == w.key.Name {
		gang.Kind = w.source.maker.kind
	}
	l.Gangs = append(l.Gangs, gang)

	if w.needsDelayedPods(gang.Min) {
		l.reportf(w.delay.at, workload.NeverComplete, "%s, so the gang can never be complete; %s", w.delay.reason, w.delay.remedy)
	}
	l.reportReadingFindings(w, reading.Findings)

	title := w.key.Kind + " " + w.key.Namespace + "/" + w.key.Name
	objectIsMissing := w.source == nil && gang.Min == 0
	neverComplete := slices.ContainsFunc(reading.Findings, func(f workload.Finding) bool { return f.Code == workload.NeverComplete })
	podsAreMissing := gang.Size < gang.Min && len(reading.Faults) == 0 && !neverComplete
	if objectIsMissing && !l.mayHaveMissedGroups {
		l.reportf(w.location().sub("metadata"), MissingPodGroup, "%s is not in these files; its Pods will wait until it exists", title)
	}
	if podsAreMissing && !l.mayHaveMissedPods {
		l.reportf(w.location().sub(minPath), workload.MembersMissing,
			"the files have %d of the %d Pods that %s needs; it will wait for the rest", gang.Size, gang.Min, title)
	}
}

// fewestPods returns the size of the smallest selection. A composite starts whichever groups fit, and not always its first.
func fewestPods(choice model.Choice) int {
	if len(choice.Groups) == 0 {
		return choice.Min
	}
	var sizes []int
	for _, group := range choice.Groups {
		sizes = append(sizes, fewestPods(group))
	}
	slices.Sort(sizes)
	total := 0
	for _, size := range sizes[:min(choice.Min, len(sizes))] {
		total += size
	}
	return total
}

// isGeneratedPodGroup reports whether the workload is a PodGroup that the controller of its source would create.
func (w *fileWorkload) isGeneratedPodGroup() bool {
	return w.source != nil && w.source.podGroupMinPath != "" && w.key.IsPodGroup()
}

// needsDelayedPods reports whether the gang reaches its minimum only with Pods that are created once others run.
func (w *fileWorkload) needsDelayedPods(minimum int) bool {
	size := len(w.pods)
	return minimum > 1 && size >= minimum && size-w.delayedPods < minimum
}

// reportReadingFindings reports what package workload found. A finding about a Pod is reported at the Pod's template,
// except for one about the namespace, which a Pod gets from its controller.
func (l *linter) reportReadingFindings(w *fileWorkload, findings []workload.Finding) {
	for _, finding := range findings {
		if finding.Code == workload.MembersMissing && l.mayHaveMissedPods {
			continue
		}
		at := w.location()
		if finding.Pod != nil && finding.Path != "metadata.namespace" {
			at = w.podSetOf[finding.Pod].location
		}
		l.reportf(at.sub(finding.Path), finding.Code, "%s", finding.Message)
	}
}

// readInBestCluster reads a workload in the first cluster where it has the fewest faults, because a file does not say
// which cluster it is for. It also returns the pool of that cluster.
//
// The choice is made as if every pool were native. Otherwise a workload that breaks Slurm's rules
// would always be read in a native pool, and those faults would never be shown.
func (l *linter) readInBestCluster(w *fileWorkload) (workload.Reading, config.Pool) {
	settings := l.settingsFor(w)
	allNative := settings
	allNative.Pools = nil // a pool that is not listed is native

	var best workload.Reading
	var bestCluster config.Cluster
	for i, cluster := range l.candidateClusters() {
		reading := w.read(&allNative, cluster)
		if i == 0 || len(reading.Faults) < len(best.Faults) {
			best, bestCluster = reading, cluster
		}
		if len(best.Faults) == 0 {
			break
		}
	}
	pool := settings.Pool(bestCluster.Pool)
	if pool.Slurm != nil {
		best = w.read(&settings, bestCluster)
	}
	return best, pool
}

// settingsFor returns a copy of the settings. If none of the workload's Pods asks for Muster,
// the scheduler of the first Pod counts as Muster in the copy, so that the gang is still checked.
func (l *linter) settingsFor(w *fileWorkload) config.Config {
	settings := *l.settings
	asksForMuster := func(pod *corev1.Pod) bool { return l.asksForMuster(&pod.Spec) }
	if len(w.pods) > 0 && !slices.ContainsFunc(w.pods, asksForMuster) {
		settings.SchedulerNames = append(slices.Clip(settings.SchedulerNames), schedulerOf(&w.pods[0].Spec))
	}
	return settings
}

func (w *fileWorkload) read(settings *config.Config, cluster config.Cluster) workload.Reading {
	reader := workload.Reader{Config: settings, Cluster: cluster, Objects: w.clusterView}
	return reader.Read(reader.Identify(w.key))
}

// candidateClusters returns the configured Kubernetes clusters. If there are none, it makes up one cluster in each pool.
func (l *linter) candidateClusters() []config.Cluster {
	var clusters []config.Cluster
	for _, cluster := range l.settings.Clusters {
		if cluster.Kubernetes != nil {
			clusters = append(clusters, cluster)
		}
	}
	if len(clusters) > 0 {
		return clusters
	}
	for _, pool := range l.settings.Pools {
		clusters = append(clusters, config.Cluster{Pool: pool.Name})
	}
	return clusters
}

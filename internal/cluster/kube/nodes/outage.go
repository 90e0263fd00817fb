package nodes

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// outageCheckPeriod is how often the silent nodes are counted, however many callers ask.
const outageCheckPeriod = time.Second

// unhealthyPercent is the share of silent nodes at which Kubernetes' node controller stops evicting.
const unhealthyPercent = 55

// OutageDetector remembers the last outage, which is a time when most nodes were silent. The fault may then
// be in the control plane, and not in the nodes. An OutageDetector is safe for concurrent use.
type OutageDetector struct {
	// ListNodes returns every node of the cluster.
	ListNodes func() []*corev1.Node

	mu         sync.Mutex
	lastCheck  time.Time
	lastOutage time.Time
}

// OutageWithin reports whether there is an outage, or there may have been one within the period.
// Nodes are counted only when this method is called.
func (d *OutageDetector) OutageWithin(period time.Duration) bool {
	// An outage may have lasted until just before the check that followed it.
	return time.Since(d.lastSeen()) < period+outageCheckPeriod
}

// lastSeen returns the time of the last check that found an outage, or zero.
func (d *OutageDetector) lastSeen() time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	if time.Since(d.lastCheck) >= outageCheckPeriod {
		d.lastCheck = time.Now()
		if mostAreSilent(d.ListNodes()) {
			d.lastOutage = d.lastCheck
		}
	}
	return d.lastOutage
}

// mostAreSilent uses the thresholds at which Kubernetes' node controller stops evicting:
// all of at least 2 nodes, or at least 3 nodes that are at least 55% of the cluster.
func mostAreSilent(all []*corev1.Node) bool {
	silent := 0
	for _, node := range all {
		if inspect.Silent(node) {
			silent++
		}
	}
	allAreSilent := silent >= 2 && silent == len(all)
	manyAreSilent := silent >= 3 && 100*silent >= unhealthyPercent*len(all)
	return allAreSilent || manyAreSilent
}

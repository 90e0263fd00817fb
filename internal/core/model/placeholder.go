package model

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

// The names by which a Pod asks things of Slurm, as under SUNK.
const (
	SunkPrefix         = "sunk.coreweave.com/"
	SlurmJobAnnotation = SunkPrefix + "slurm-job-id"
	GPU                = "nvidia.com/gpu"
	GPUClass           = "gpu.nvidia.com/class"
	// ExclusiveNone is the value of the annotation exclusive that keeps every other job off a node.
	ExclusiveNone = "none"
)

// Placeholder is what a gang on a Slurm pool asks of Slurm: one job, with a node for
// each member. What is empty is left to Slurm.
type Placeholder struct {
	// These are for each node.
	CPUs      int64  `json:"cpus"`
	MemoryMiB int64  `json:"memoryMiB"`
	GPUs      int64  `json:"gpus,omitempty"`
	GPUType   string `json:"gpuType,omitempty"`

	// Minutes is the job's time limit.
	Minutes  int64  `json:"minutes,omitempty"`
	Segment  int64  `json:"segment,omitempty"`
	Priority *int64 `json:"priority,omitempty"`
	// User and Group are numeric ids.
	User        string `json:"user,omitempty"`
	Group       string `json:"group,omitempty"`
	Account     string `json:"account,omitempty"`
	Partition   string `json:"partition,omitempty"`
	QoS         string `json:"qos,omitempty"`
	Reservation string `json:"reservation,omitempty"`
	Comment     string `json:"comment,omitempty"`
	Constraints string `json:"constraints,omitempty"`
	Prefer      string `json:"prefer,omitempty"`
	WCKey       string `json:"wckey,omitempty"`
	WorkingDir  string `json:"workingDir,omitempty"`
	// Exclusive is none, ok, user, mcs or topo, as in SUNK.
	Exclusive string `json:"exclusive,omitempty"`
	// ExcludedNodes and RequiredNodes are Slurm's host lists.
	ExcludedNodes string `json:"excludedNodes,omitempty"`
	RequiredNodes string `json:"requiredNodes,omitempty"`
}

// SlurmNames splits a list of partitions, QoS or reservations.
func SlurmNames(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' })
}

// SamePlaceholderAdvice says what to do about members whose placeholders differ.
const SamePlaceholderAdvice = "a gang is one Slurm job, so give every member the same"

// FirstDifference names the first thing on which two placeholders differ, as a member would ask
// for it, and gives both values. It is all empty if they are the same.
func (p *Placeholder) FirstDifference(other *Placeholder) (what, ours, theirs string) {
	if p == nil || other == nil {
		if p != other { // the pool has changed hands between two pieces
			return "use of Slurm", strconv.FormatBool(p != nil), strconv.FormatBool(other != nil)
		}
		return "", "", ""
	}
	others := other.terms()
	for i, term := range p.terms() {
		if term != others[i] {
			return term[0], cmp.Or(term[1], "unset"), cmp.Or(others[i][1], "unset")
		}
	}
	return "", "", ""
}

func (p *Placeholder) terms() [][2]string {
	number := func(n int64, unit string) string {
		if n == 0 {
			return ""
		}
		return strconv.FormatInt(n, 10) + unit
	}
	priority := ""
	if p.Priority != nil {
		priority = strconv.FormatInt(*p.Priority, 10)
	}
	const sunk = SunkPrefix
	return [][2]string{
		{"cpu", number(p.CPUs, "")}, {"memory", number(p.MemoryMiB, "Mi")}, {GPU, strconv.FormatInt(p.GPUs, 10)}, {GPUClass, p.GPUType},
		{"time limit (or " + sunk + "timeout)", number(p.Minutes, "m")}, {sunk + "segment", number(p.Segment, "")}, {sunk + "priority", priority},
		{sunk + "user-id", p.User}, {sunk + "group-id", p.Group}, {sunk + "account", p.Account},
		{sunk + "partition", p.Partition}, {sunk + "qos", p.QoS}, {sunk + "reservation", p.Reservation},
		{sunk + "comment", p.Comment}, {sunk + "constraints", p.Constraints}, {sunk + "prefer", p.Prefer},
		{sunk + "wckey", p.WCKey}, {sunk + "current-working-dir", p.WorkingDir}, {sunk + "exclusive", p.Exclusive},
		{sunk + "excluded-nodes", p.ExcludedNodes}, {sunk + "required-nodes", p.RequiredNodes},
	}
}

// UnsupportedOnSlurm names a hard constraint that the nodes of a placeholder may break, and what to
// do about it, or is "". Slurm knows nothing of Pods, but gives each of own a node to itself.
func (n *Needs) UnsupportedOnSlurm(p *Placeholder, own ...*corev1.Pod) string {
	const cure = "; remove it, or keep other jobs off the nodes with the annotation " + SunkPrefix + "exclusive: " + ExclusiveNone
	switch {
	case slices.ContainsFunc(own, func(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }):
		return "Slurm cannot count the devices of resource claims; request them as extended resources"
	case len(n.Spread) > 0:
		return "Slurm cannot honour a topology spread constraint with DoNotSchedule; use ScheduleAnyway"
	case len(n.Affinity) > 0:
		return "Slurm cannot honour required Pod affinity; remove it, and use the annotation " + SunkPrefix + "segment or constraints"
	}
	for _, term := range n.AntiAffinity {
		if term.TopologyKey != corev1.LabelHostname {
			return "Slurm cannot honour required Pod anti-affinity on " + term.TopologyKey + "; remove it, or use " + corev1.LabelHostname
		} else if p.Exclusive != ExclusiveNone && !slices.ContainsFunc(own, term.selects) {
			return "Slurm cannot honour required anti-affinity to Pods outside the gang" + cure
		}
	}
	if len(n.HostPorts) > 0 && p.Exclusive != ExclusiveNone {
		return "Slurm cannot tell where a host port is free" + cure
	}
	return ""
}

func (t PodTerm) selects(pod *corev1.Pod) bool {
	selector, err := metav1.LabelSelectorAsSelector(t.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels)) && (len(t.Namespaces) == 0 || slices.Contains(t.Namespaces, pod.Namespace))
}

package model

import (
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

// FirstDifference names the first setting in which two placeholders differ, as a user would write
// it, and gives both values. All three are empty if the placeholders are the same.
func (p *Placeholder) FirstDifference(other *Placeholder) (name, ours, theirs string) {
	if p == nil && other == nil {
		return "", "", ""
	}
	if p == nil || other == nil { // the pool's allocator was changed between two pieces
		return "use of Slurm", strconv.FormatBool(p != nil), strconv.FormatBool(other != nil)
	}
	return firstDifference(p.settings(), other.settings(), "unset")
}

func (p *Placeholder) settings() []setting {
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
	return []setting{
		{"cpu", number(p.CPUs, "")},
		{"memory", number(p.MemoryMiB, "Mi")},
		{GPU, strconv.FormatInt(p.GPUs, 10)},
		{GPUClass, p.GPUType},
		{"time limit (or " + SunkPrefix + "timeout)", number(p.Minutes, "m")},
		{SunkPrefix + "segment", number(p.Segment, "")},
		{SunkPrefix + "priority", priority},
		{SunkPrefix + "user-id", p.User},
		{SunkPrefix + "group-id", p.Group},
		{SunkPrefix + "account", p.Account},
		{SunkPrefix + "partition", p.Partition},
		{SunkPrefix + "qos", p.QoS},
		{SunkPrefix + "reservation", p.Reservation},
		{SunkPrefix + "comment", p.Comment},
		{SunkPrefix + "constraints", p.Constraints},
		{SunkPrefix + "prefer", p.Prefer},
		{SunkPrefix + "wckey", p.WCKey},
		{SunkPrefix + "current-working-dir", p.WorkingDir},
		{SunkPrefix + "exclusive", p.Exclusive},
		{SunkPrefix + "excluded-nodes", p.ExcludedNodes},
		{SunkPrefix + "required-nodes", p.RequiredNodes},
	}
}

// UnsupportedOnSlurm names a hard constraint that the nodes which Slurm picks may break, and says what to do
// about it. It returns "" if there is none. gangPods stand for the gang's own members. Slurm knows nothing
// of Pods, but it gives each member a node of its own, which keeps the members apart from one another.
func (n *Needs) UnsupportedOnSlurm(p *Placeholder, gangPods ...*corev1.Pod) string {
	const advice = "; remove it, or keep other jobs off the nodes with the annotation " + SunkPrefix + "exclusive: " + ExclusiveNone
	switch {
	case slices.ContainsFunc(gangPods, func(pod *corev1.Pod) bool { return len(pod.Spec.ResourceClaims) > 0 }):
		return "Slurm cannot count the devices of resource claims; request them as extended resources"
	case len(n.Spread) > 0:
		return "Slurm cannot honour a topology spread constraint with DoNotSchedule; use ScheduleAnyway"
	case len(n.Affinity) > 0:
		return "Slurm cannot honour required Pod affinity; remove it, and use the annotation " + SunkPrefix + "segment or constraints"
	}
	for _, term := range n.AntiAffinity {
		if term.TopologyKey != corev1.LabelHostname {
			return "Slurm cannot honour required Pod anti-affinity on " + term.TopologyKey + "; remove it, or use " + corev1.LabelHostname
		}
		if p.sharesNodes() && !slices.ContainsFunc(gangPods, term.selects) {
			return "Slurm cannot honour required anti-affinity to Pods outside the gang" + advice
		}
	}
	if len(n.HostPorts) > 0 && p.sharesNodes() {
		return "Slurm cannot tell where a host port is free" + advice
	}
	return ""
}

func (p *Placeholder) sharesNodes() bool { return p.Exclusive != ExclusiveNone }

func (t PodTerm) selects(pod *corev1.Pod) bool {
	if len(t.Namespaces) > 0 && !slices.Contains(t.Namespaces, pod.Namespace) {
		return false
	}
	selector, err := metav1.LabelSelectorAsSelector(t.Selector)
	return err == nil && selector.Matches(labels.Set(pod.Labels))
}

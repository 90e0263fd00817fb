package placement

import (
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	schedulinghelper "k8s.io/component-helpers/scheduling/corev1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// exclusion is why a member may not run on a node.
type exclusion uint8

const (
	allowed exclusion = iota
	elsewhere
	unmatched
	unreached
	unlabelled
	cordoned
	tainted
	refused
)

// filter is a shape's verdict on each node. It is nil if all are allowed.
type filter []exclusion

func (f filter) allows(node int) bool { return f == nil || f[node] == allowed }

func (c *catalogue) filter(needs model.Needs, labels []string) filter {
	key := append(appendConstraints(nil, &needs), strings.Join(labels, ",")...)
	if c.refusing { // refusals go by requests too
		key = appendNeeds(append(key, '\n'), &needs)
	}
	if key == nil && !c.restricted {
		return nil
	}
	return *intern(c.filters, key, maxCatalogue/16, func() *filter { return new(newFilter(needs, labels, c.nodes)) })
}

func newFilter(needs model.Needs, labels []string, nodes []*node) (f filter) {
	pod := &corev1.Pod{Spec: corev1.PodSpec{NodeSelector: needs.NodeSelector}}
	if needs.NodeAffinity != nil {
		pod.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{RequiredDuringSchedulingIgnoredDuringExecution: needs.NodeAffinity}}
	}
	affinity, candidate := nodeaffinity.GetRequiredNodeAffinity(pod), new(corev1.Node)
	cordon := []corev1.Taint{{Key: corev1.TaintNodeUnschedulable, Effect: corev1.TaintEffectNoSchedule}}
	var access []*nodeaffinity.LazyErrorNodeSelector
	for i := range needs.Access {
		access = append(access, nodeaffinity.NewLazyErrorNodeSelector(&needs.Access[i]))
	}
	for i, n := range nodes {
		candidate.ObjectMeta = metav1.ObjectMeta{Name: n.Name, Labels: n.Labels}
		var why exclusion
		// A selector that does not parse matches nothing; validation refuses those.
		switch match, _ := affinity.Match(candidate); {
		case needs.Cluster != "" && needs.Cluster != n.cluster:
			why = elsewhere
		case !match:
			why = unmatched
		case slices.ContainsFunc(access, func(s *nodeaffinity.LazyErrorNodeSelector) bool { reaches, _ := s.Match(candidate); return !reaches }):
			why = unreached
		case slices.ContainsFunc(labels, func(label string) bool { return !n.has(label) }):
			why = unlabelled
		case n.Cordoned && repels(cordon, needs.Tolerations):
			why = cordoned
		case repels(n.Taints, needs.Tolerations):
			why = tainted
		case n.Refusal(&needs) != nil:
			why = refused
		default:
			continue
		}
		if f == nil {
			f = make(filter, len(nodes))
		}
		f[i] = why
	}
	return f
}

func repels(taints []corev1.Taint, tolerations []corev1.Toleration) bool {
	if len(taints) == 0 {
		return false
	}
	_, found := schedulinghelper.FindMatchingUntoleratedTaint(logr.Discard(), taints, tolerations,
		func(t *corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }, true)
	return found
}

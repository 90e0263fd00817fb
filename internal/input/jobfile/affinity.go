package jobfile

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// The names of an affinity's two lists of terms.
const (
	requiredTerms  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredTerms = "preferredDuringSchedulingIgnoredDuringExecution"
)

func checkAffinity(at *yamldoc.Value, affinity *corev1.Affinity) {
	if affinity == nil {
		return
	}
	if a := affinity.NodeAffinity; a != nil && a.RequiredDuringSchedulingIgnoredDuringExecution != nil {
		if _, err := nodeaffinity.NewNodeSelector(a.RequiredDuringSchedulingIgnoredDuringExecution); err != nil {
			at.Field("nodeAffinity").Errorf("%v", firstError(err))
		}
	}
	if a := affinity.PodAffinity; a != nil {
		checkPodAffinityTerms(at.Field("podAffinity", requiredTerms), a.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	if a := affinity.PodAntiAffinity; a != nil {
		checkPodAffinityTerms(at.Field("podAntiAffinity", requiredTerms), a.RequiredDuringSchedulingIgnoredDuringExecution)
	}
	for _, kind := range []string{"nodeAffinity", "podAffinity", "podAntiAffinity"} {
		if preferred := at.Field(kind, preferredTerms); preferred.Index(0).Present() {
			preferred.Warnf("a preferred affinity is ignored; only required terms count")
		}
	}
}

func checkPodAffinityTerms(at *yamldoc.Value, terms []corev1.PodAffinityTerm) {
	for i, term := range terms {
		checkPodAffinityTerm(at.Index(i), term)
	}
}

func checkPodAffinityTerm(at *yamldoc.Value, term corev1.PodAffinityTerm) {
	if term.TopologyKey == "" {
		at.Field("topologyKey").Errorf("name a node label, such as kubernetes.io/hostname")
	} else {
		config.CheckKey(at.Field("topologyKey"), term.TopologyKey)
	}
	checkSelector(at.Field("labelSelector"), term.LabelSelector)
	checkSelector(at.Field("namespaceSelector"), term.NamespaceSelector)
}

func checkSelector(at *yamldoc.Value, selector *metav1.LabelSelector) {
	if _, err := metav1.LabelSelectorAsSelector(selector); err != nil {
		at.Errorf("%v", firstError(err))
	}
}

// firstError returns the first error of an aggregate, because the text of a whole aggregate takes quadratic time to build.
func firstError(err error) error {
	if all, ok := errors.AsType[utilerrors.Aggregate](err); ok {
		return all.Errors()[0]
	}
	return err
}

func checkSpread(at *yamldoc.Value, constraints []corev1.TopologySpreadConstraint) {
	for i, constraint := range constraints {
		if constraint.WhenUnsatisfiable == corev1.ScheduleAnyway {
			at.Index(i).Warnf("a topology spread constraint with ScheduleAnyway is ignored")
			continue
		}
		checkPodAffinityTerm(at.Index(i), corev1.PodAffinityTerm{TopologyKey: constraint.TopologyKey, LabelSelector: constraint.LabelSelector})
		if constraint.MaxSkew < 1 {
			at.Index(i).Field("maxSkew").Errorf("must be 1 or more")
		}
	}
}

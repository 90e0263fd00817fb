package manifest

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/jobfile"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// checkMetadata checks the object's name and namespace, and looks for Muster's annotations in the wrong places.
func (s *source) checkMetadata() {
	meta := s.Field("metadata")
	if len(validation.IsDNS1123Subdomain(s.meta.Name)) > 0 {
		meta.Field("name").Errorf("%q is not a valid name; use lower-case letters, digits, '-' or '.'", s.meta.Name)
	}
	config.CheckNamespace(meta.Field("namespace"), s.meta.Namespace)
	s.warnOfMisplacedAnnotations(meta.Field("labels"), s.meta.Labels)
	s.warnOfMisplacedAnnotations(meta.Field("annotations"), s.meta.Annotations)
	for _, set := range s.podSets {
		s.warnOfMisplacedAnnotations(set.At("metadata.labels"), set.template.Labels)
	}
}

// warnOfMisplacedAnnotations warns of each key that looks like one of Muster's annotations, unless a Pod template has that
// annotation too. Muster reads only the annotations of Pods, and not their labels or the annotations of their controllers.
func (s *source) warnOfMisplacedAnnotations(at *yamldoc.Value, values map[string]string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		intended := cmp.Or(jobfile.Intended(key), jobfile.IntendedForSlurm(key))
		if intended != "" && !s.podsHaveAnnotation(key) && !s.podsHaveAnnotation(intended) {
			at.Field(key).Warnf("this has no effect here; put %s in the annotations of the Pod, or of its template", intended)
		}
	}
}

func (s *source) podsHaveAnnotation(key string) bool {
	return slices.ContainsFunc(s.podSets, func(set *podSet) bool { return set.template.Annotations[key] != "" })
}

// checkValuesAreText reports labels and annotations that are written as numbers or booleans, which the API server refuses.
func checkValuesAreText(at *yamldoc.Value, meta *metav1.ObjectMeta) {
	check := func(field string, values map[string]string) {
		for _, key := range slices.Sorted(maps.Keys(values)) {
			if value := at.Field(field, key); value.IsNumberOrBool() {
				value.Errorf("Kubernetes takes only text here; write it as %q", values[key])
			}
		}
	}
	check("labels", meta.Labels)
	check("annotations", meta.Annotations)
}

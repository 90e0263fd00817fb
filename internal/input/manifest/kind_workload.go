package manifest

import (
	"maps"

	schedulingv1alpha3 "k8s.io/api/scheduling/v1alpha3"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/input/workload"
)

// templateKey names a PodGroup template by the controller that its Workload is for.
type templateKey struct {
	parent                      schema.GroupKind
	namespace, parentName, name string
}

// groupTemplate is a PodGroup template, with the file that has it.
type groupTemplate struct {
	*schedulingv1alpha3.PodGroupTemplate
	file string
}

// delegatedJob is a Job that has [workload.GroupTemplateAnnotation]. Its location is that of the annotation.
type delegatedJob struct {
	location
	object   *unstructured.Unstructured
	template templateKey
}

// expandNativeWorkload notes the templates. A Workload makes no gang until a controller copies one of them to a PodGroup.
func expandNativeWorkload(s *source) {
	spec := decodeSpec[schedulingv1alpha3.WorkloadSpec](s)
	s.whyNoGang = "a Workload holds only templates, so lint it together with the PodGroups or Jobs that use them"
	ref := spec.ControllerRef
	if ref == nil {
		return
	}
	s.groupTemplates = map[templateKey]groupTemplate{}
	for _, template := range allGroupTemplates(spec.PodGroupTemplates, spec.CompositePodGroupTemplates) {
		key := templateKey{
			parent:     schema.GroupKind{Group: ref.APIGroup, Kind: ref.Kind},
			namespace:  s.meta.Namespace,
			parentName: ref.Name,
			name:       template.Name,
		}
		s.groupTemplates[key] = groupTemplate{PodGroupTemplate: &template, file: s.file}
	}
}

func allGroupTemplates(groups []schedulingv1alpha3.PodGroupTemplate, composites []schedulingv1alpha3.CompositePodGroupTemplate,
) []schedulingv1alpha3.PodGroupTemplate {
	for _, composite := range composites {
		groups = append(groups, allGroupTemplates(composite.PodGroupTemplates, composite.CompositePodGroupTemplates)...)
	}
	return groups
}

// noteDelegation notes a Job if it has a parent and the annotation. The location is that of the Job, or of its template.
func (s *source) noteDelegation(at location, job *unstructured.Unstructured, parent workload.Key) {
	name := job.GetAnnotations()[workload.GroupTemplateAnnotation]
	if name == "" || parent.Kind == "" {
		return
	}
	s.delegatedJobs = append(s.delegatedJobs, delegatedJob{
		location: at.withValue(at.Field("metadata", "annotations", workload.GroupTemplateAnnotation)),
		object:   job,
		template: templateKey{
			parent:     schema.FromAPIVersionAndKind(parent.APIVersion, parent.Kind).GroupKind(),
			namespace:  parent.Namespace,
			parentName: parent.Name,
			name:       name,
		},
	})
}

// addDelegatedGroups adds the PodGroup that the Job controller would make for each delegated Job, unless the files have it.
func (l *linter) addDelegatedGroups(sources []*source) {
	templates := map[templateKey]groupTemplate{}
	groupOwners := sets.New[workload.Key]()
	for _, s := range sources {
		maps.Copy(templates, s.groupTemplates)
		if s.ownerInFiles {
			groupOwners.Insert(s.ownerKey())
		}
	}
	for _, s := range sources {
		for _, job := range s.delegatedJobs {
			if !groupOwners.Has(workload.KeyOfObject(job.object)) {
				l.addDelegatedGroup(s, job, templates[job.template])
			}
		}
	}
}

func (l *linter) addDelegatedGroup(s *source, job delegatedJob, template groupTemplate) {
	if template.PodGroupTemplate == nil {
		l.reportf(job.location, MissingPodGroup, "no Workload in these files has this template for %s %s, so the Job is read without it",
			job.template.parent.Kind, job.template.parentName)
		return
	}
	l.filesInUse.Insert(template.file)
	group := s.addChildObject(schedulingv1alpha3.SchemeGroupVersion.String(), "PodGroup", job.object.GetName()+"-"+template.Name,
		&schedulingv1alpha3.PodGroupSpec{
			SchedulingPolicy:      template.SchedulingPolicy,
			SchedulingConstraints: template.SchedulingConstraints,
			DisruptionMode:        template.DisruptionMode,
			PriorityClassName:     template.PriorityClassName,
		})
	group.SetOwnerReferences(controlledBy(workload.KeyOfObject(job.object), job.object.GetUID()))
}

package manifest

import (
	"encoding/json"
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// runtimePatch is an entry of a TrainJob's runtimePatches.
type runtimePatch struct {
	Manager yamldoc.Any `json:"manager"`
	Time    yamldoc.Any `json:"time"`
	Runtime struct {
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata"`
			Spec     struct {
				ReplicatedJobs []struct {
					Name     string           `json:"name"`
					Template jobTemplatePatch `json:"template"`
				} `json:"replicatedJobs"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"trainingRuntimeSpec"`
}

// jobTemplatePatch encodes as a strategic merge patch, of only the fields that bear on the gang.
type jobTemplatePatch struct {
	Metadata metav1.ObjectMeta `json:"metadata,omitzero"`
	Spec     struct {
		Template struct {
			Metadata metav1.ObjectMeta `json:"metadata,omitzero"`
			Spec     podSpecPatch      `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

// podSpecPatch has all that a TrainJob may patch. The scheduler's name is not among it, and must be in the runtime.
type podSpecPatch struct {
	NodeSelector     map[string]string   `json:"nodeSelector,omitempty"`
	Affinity         *corev1.Affinity    `json:"affinity,omitempty"`
	Tolerations      []corev1.Toleration `json:"tolerations,omitempty"`
	ServiceAccount   yamldoc.Any         `json:"serviceAccountName,omitzero"`
	Volumes          yamldoc.Any         `json:"volumes,omitzero"`
	InitContainers   yamldoc.Any         `json:"initContainers,omitzero"`
	Containers       yamldoc.Any         `json:"containers,omitzero"`
	ImagePullSecrets yamldoc.Any         `json:"imagePullSecrets,omitzero"`
	SecurityContext  yamldoc.Any         `json:"securityContext,omitzero"`
	SchedulingGates  yamldoc.Any         `json:"schedulingGates,omitzero"`
}

// applyPatches applies the TrainJob's patches to the runtime's template, in order.
func (t *trainJob) applyPatches() {
	meta := &t.runtimeSpec.Template.Metadata
	for i := range t.spec.Patches {
		patch := &t.spec.Patches[i].Runtime.Template
		at := t.sub(fmt.Sprintf("spec.runtimePatches[%d].trainingRuntimeSpec.template", i))
		checkValuesAreText(at.Field("metadata"), &patch.Metadata)
		meta.Labels = labels.Merge(meta.Labels, patch.Metadata.Labels)
		meta.Annotations = labels.Merge(meta.Annotations, patch.Metadata.Annotations)
		t.override(origin{path: "metadata.labels", from: at.sub("metadata.labels"), isPatch: true})
		t.override(origin{path: "metadata.annotations", from: at.sub("metadata.annotations"), isPatch: true})
		for j := range patch.Spec.ReplicatedJobs {
			job := &patch.Spec.ReplicatedJobs[j]
			t.patchJob(at.sub(fmt.Sprintf("spec.replicatedJobs[%d]", j)), job.Name, &job.Template)
		}
	}
}

// patchJob applies the patch at a location to the replicated job with the name.
func (t *trainJob) patchJob(at location, name string, patch *jobTemplatePatch) {
	jobs := t.runtimeSpec.Template.Spec.ReplicatedJobs
	i := slices.IndexFunc(jobs, func(job replicatedJob) bool { return job.Name == name })
	if i < 0 {
		at.Field("name").Errorf("the runtime %s has no replicated job %q; name one that it has", t.runtime.meta.Name, name)
		return
	}
	checkValuesAreText(at.At("template.spec.template.metadata"), &patch.Spec.Template.Metadata)
	patched, err := mergePatch(&jobs[i].Template, patch)
	if err != nil {
		at.Errorf("this cannot be applied to the runtime: %v", err)
		return
	}
	jobs[i].Template = patched
	const pod = "template.spec.template."
	for _, path := range []string{"template.metadata", pod + "metadata", pod + "spec.nodeSelector", pod + "spec.affinity", pod + "spec.tolerations"} {
		t.override(origin{path: fmt.Sprintf("spec.replicatedJobs[%d].%s", i, path), from: at.sub(path), isPatch: true})
	}
}

func mergePatch(template *batchv1.JobTemplateSpec, patch *jobTemplatePatch) (batchv1.JobTemplateSpec, error) {
	var patched batchv1.JobTemplateSpec
	templateJSON, _ := json.Marshal(template) // Both were decoded from text, and so encode.
	patchJSON, _ := json.Marshal(patch)
	merged, err := strategicpatch.StrategicMergePatch(templateJSON, patchJSON, patched)
	if err != nil {
		return patched, err
	}
	err = json.Unmarshal(merged, &patched)
	return patched, err
}

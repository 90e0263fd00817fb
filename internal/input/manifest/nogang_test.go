package manifest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNoFileIsPassedOverInSilence(t *testing.T) {
	configMap := object("v1 ConfigMap", "")
	argo := object("argoproj.io/v1alpha1 WorkflowTemplate", "templates: [{container: {image: busybox}}]")
	composite := object("scheduling.k8s.io/v1alpha3 CompositePodGroup", "schedulingPolicy: {gang: {minGroupCount: 1}}")
	child := object("scheduling.k8s.io/v1alpha3 PodGroup", "parentCompositePodGroupName: x, schedulingPolicy: {gang: {minCount: 1}}")
	runCases(t, map[string]lintCase{
		"an Argo Workflow":               expect("a:2 unknown-kind kind", object("argoproj.io/v1alpha1 Workflow", "workflowTemplateRef: {name: y}")),
		"an unknown kind beside a known": expect("a: Job x 1/1, a:2 unknown-kind kind", argo+"---\n"+object(job, plainTemplate)),
		"Pods outside the spec":          expect("a:2 unknown-kind kind", "apiVersion: v1\nkind: PodTemplate\n"+plainTemplate),
		"an empty List":                  expect("a:1 no-gang ", "{apiVersion: v1, kind: List, items: []}"),
		"a CRD":                          expect("a:1 no-gang ", object("apiextensions.k8s.io/v1 CustomResourceDefinition", "properties: {containers: {type: array}, image: {type: string}}")),
		"beside a file with a gang":      expect("b: Job x 1/1, a:1 no-gang ", configMap, object(job, plainTemplate)),
		"parts of one gang":              expect("a: CompositePodGroup x 1/1", composite, child, object(job, "template: "+template("", "schedulingGroup: {podGroupName: x}"))),
	})
	findings := lint(t, "", configMap+"---\n"+configMap+"---\n"+object("v1 Service", "")).Findings
	require.Len(t, findings, 1)
	assert.Contains(t, findings[0].Message, "only ConfigMap (2), Service (1)")
}

package jobfile

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
)

func TestPodAffinity(t *testing.T) {
	withAntiAffinity := func(term string) string {
		return "roles: [{podSpec: {affinity: {podAntiAffinity: {" + requiredTerms + ": [{" + term + "}]}}}}]"
	}
	const at = "1: roles[0].podSpec.affinity.podAntiAffinity." + requiredTerms + "[0]."
	checkRejections(t, "", map[string]rejection{
		"no key":       rejected(withAntiAffinity("labelSelector: {}"), at+"topologyKey: name a node label"),
		"bad key":      rejected(withAntiAffinity("topologyKey: a b"), at+"topologyKey: "),
		"bad selector": rejected(withAntiAffinity("topologyKey: a, labelSelector: {matchExpressions: [{key: a, operator: Near}]}"), at+`labelSelector: "Near" is not`),
	})

	file := Read([]byte(withAntiAffinity("topologyKey: a, labelSelector: {matchLabels: {app: x}}")), "", rules(t, ""))
	assert.Empty(t, file.Warnings)
	require.Len(t, file.Pieces, 1)
	assert.Len(t, file.Pieces[0].Roles[0].Needs.AntiAffinity, 1)
}

func TestUnsupportedConstraintIsAWarning(t *testing.T) {
	const pod = "podSpec: {containers: [{}], resourceClaims: [{name: gpu}]}"
	for _, text := range []string{"roles: [{" + pod + "}]", jobs(pod)} {
		file := Read([]byte(text), "", rules(t, ""))
		require.Len(t, file.Warnings, 1)
		assert.Contains(t, file.Warnings[0].Message, "the gang will wait, since only a Kubernetes cluster has resource claims")
		assert.Equal(t, file.Warnings, file.Unsupported)
		assert.Len(t, file.Pieces, 1)
	}
}

func TestReach(t *testing.T) {
	const never = "podSpec: {containers: [{}], preemptionPolicy: Never}"
	for text, want := range map[string]model.PreemptionScope{
		"roles: [{}]": model.PreemptOnlyPreemptible,
		"{priorityClass: armada-preemptible, roles: [{}]}":                 model.PreemptOnlyPreemptible,
		"{priorityClass: urgent, roles: [{}]}":                             model.PreemptAny,
		"{priorityClass: urgent, roles: [{" + never + "}, {name: other}]}": model.PreemptNone,
		jobs(""): model.PreemptOnlyPreemptible,
		jobs(inGang("g", 2, ""), inGang("g", 2, "")+", "+never): model.PreemptNone,
	} {
		assert.Equal(t, want, accept(t, "priorityClasses: [{name: urgent, value: 9}]", text)[0].Spec.Preempts, text)
	}
	checkRejections(t, "", map[string]rejection{"policy": rejected("roles: [{podSpec: {preemptionPolicy: never}}]", "1: roles[0].podSpec.preemptionPolicy: ")})
}

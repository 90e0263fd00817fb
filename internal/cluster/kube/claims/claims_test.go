package claims_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/model"
)

func TestDevicesAreCounted(t *testing.T) {
	reader := newReader(t)
	const gpus = model.DevicePrefix + "gpu"
	wantsAny := resolve(t, reader, usingTemplate("any"))[0].Needs.Requests
	wantsBig := resolve(t, reader, usingTemplate("big"))[0].Needs.Requests
	room := func(node string, requests, booked model.Resources, allocated ...string) int64 {
		return roomOn(t, newCluster(t), node, requests, booked, allocated...)
	}
	assert.EqualValues(t, 1, wantsAny[gpus])
	assert.Equal(t, "1 "+gpus, wantsBig.String(), "a claim's own resource is not shown")
	assert.Equal(t, []int64{2, 1, 0}, []int64{room("n1", wantsAny, nil), room("n1", wantsBig, nil), room("n2", wantsBig, nil)})
	assert.EqualValues(t, 1, room("n2", wantsAny, nil, "a"), "another scheduler's claim takes room")
	assert.EqualValues(t, 1, room("n2", wantsAny, wantsAny, "a"), "a member's counts once")
	assert.EqualValues(t, 0, room("n1", wantsBig, wantsAny, "a"), "a member that would take any has the big one")
	assert.EqualValues(t, 1, room("n1", wantsBig, wantsAny, "b"))
}

func TestClaimsThatCannotBeMet(t *testing.T) {
	reader := newReader(t)
	for template, want := range map[string]string{
		"typo":   "there is no DeviceClass gpus",
		"broken": "no such key: huge",
		"absent": "ResourceClaimTemplate absent does not exist",
	} {
		assert.Contains(t, resolve(t, reader, usingTemplate(template))[0].Needs.Awaited, want)
	}
	roles := resolve(t, reader, usingTemplate("link"), usingTemplate("link"))
	assert.Empty(t, roles[0].Needs.Awaited)
	assert.Contains(t, roles[1].Needs.Awaited, "too few of its devices are free", "both nodes reach the link, but there is only one")
}

func TestASharedClaimIsAskedForOnce(t *testing.T) {
	const shares = "resourceClaims: [{name: c, resourceClaimName: shared}]"
	roles := resolve(t, newReader(t), shares, shares)
	assert.Equal(t, []string{"1 " + model.DevicePrefix + "gpu", ""}, []string{roles[0].Needs.Requests.String(), roles[1].Needs.Requests.String()})
	require.Len(t, roles[0].Groups, 1)
	assert.Equal(t, corev1.LabelHostname, roles[0].Groups[0].Label)
	assert.Equal(t, roles[0].Groups, roles[1].Groups)
}

func TestVolumes(t *testing.T) {
	reader := newReader(t)
	// A key lists a gang's members, each as its claims joined by "+". The value has, for each member,
	// the label values that it is restricted to, or part of the message with which it waits.
	for names, want := range map[string][]string{
		"bound":     {"east west"},
		"disk":      {"east"},
		"absent":    {"does not exist"},
		"immediate": {"is not bound"},
		"huge":      {"no free volume suits"},
		"l1 l2":     {"n1 n2 apart by host", "n1 n2 apart by host"},
		"l1 l1":     {"n1", "n1"},
		"l1 l2 l3":  {"n1", "n2", "n2"},
		"l1+l2 l3":  {"n2", "n1"},
		"l1+l2+l3":  {"no free volume suits"},
	} {
		var specs []string
		for member := range strings.FieldsSeq(names) {
			specs = append(specs, usingVolumes(strings.Split(member, "+")...))
		}
		for i, role := range resolve(t, reader, specs...) {
			if role.Needs.Awaited != "" {
				assert.Contains(t, role.Needs.Awaited, want[i], names)
				continue
			}
			assert.Equal(t, want[i], describeRestrictions(role.Needs), names)
		}
	}
}

func describeRestrictions(needs model.Needs) string {
	var words []string
	for _, term := range needs.Access[0].NodeSelectorTerms {
		words = append(words, term.MatchExpressions[0].Values...)
	}
	for _, term := range needs.AntiAffinity {
		words = append(words, "apart by "+term.TopologyKey)
	}
	return strings.Join(words, " ")
}

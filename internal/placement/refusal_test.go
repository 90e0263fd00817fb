package placement_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/placement"
)

func TestARefusalKeepsOnlySuchMembersOffItsNode(t *testing.T) {
	nodes := []placement.Node{
		{Name: "broken", Ready: true, Refusals: []placement.Refusal{{Requests: gang.Resources{gang.GPU: 1}}}},
		{Name: "sound", Ready: true},
	}
	suit := func(requests gang.Resources) []bool {
		return placement.Suit([]gang.Needs{{Requests: requests}}, "c", nodes)
	}
	assert.Equal(t, []bool{false, true}, suit(gang.Resources{gang.GPU: 2}))
	assert.Equal(t, []bool{true, true}, suit(gang.Resources{"cpu": 1000}))
}

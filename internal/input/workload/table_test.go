package workload

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheTableOfKindsIsConsistent(t *testing.T) {
	assert.Same(t, podKind, kinds[len(kinds)-1], "podKind matches every Pod, so it must be last")
	for _, k := range kinds {
		assert.Same(t, k, kindOf(k.apiVersion, k.name), "%s is listed twice", k.name)
		assert.NotNil(t, k.read, "%s needs a read function", k.name)
		assert.Equal(t, k.mayHaveMaker, k.readSettings != nil, "a %s that has a maker needs readSettings", k.name)
		if k.podLink != linkByOwnerReference && k.podLink != linkNone && !k.hasChildGroups {
			assert.NotNil(t, k.nameFromPod, "no Pod could name a %s", k.name)
		}
		for _, name := range k.parentKinds {
			isParent := func(parent *kind) bool { return parent.name == name && parent.podLink == linkByOwnerReference }
			assert.True(t, slices.ContainsFunc(kinds, isParent), "the parent %s of %s is not a controller in the table", name, k.name)
		}
	}
}

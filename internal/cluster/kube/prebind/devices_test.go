package prebind

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/cluster"
)

func TestAnExtrasClaimIsGivenUpBeforeANeededMembers(t *testing.T) {
	usedBy := func(extras ...bool) *claimUpdate {
		update := new(claimUpdate)
		for _, extra := range extras {
			update.claimants = append(update.claimants, claimant{Member: cluster.Member{Extra: extra}})
		}
		return update
	}
	const needed, extra = false, true
	for name, test := range map[string]struct {
		updates []*claimUpdate
		want    int
	}{
		"an extra before a later role's needed member": {[]*claimUpdate{usedBy(needed), usedBy(extra), usedBy(needed)}, 1},
		"the last of several extras":                   {[]*claimUpdate{usedBy(extra), usedBy(extra, extra), usedBy(needed)}, 1},
		"not a claim that a needed member shares":      {[]*claimUpdate{usedBy(extra), usedBy(extra, needed)}, 0},
		"no extras": {[]*claimUpdate{usedBy(needed), usedBy(needed)}, 1},
	} {
		assert.Same(t, test.updates[test.want], claimToGiveUp(test.updates), name)
	}
}

package placement_test

import (
	"runtime"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
)

// keptApart is a gang of two sizes whose members each need a node of their own.
func keptApart(id, members int) *gang.Record {
	r := inLine(id, members, nil)
	labels := map[string]string{"app": "x"}
	apart := []model.PodTerm{{Selector: &metav1.LabelSelector{MatchLabels: labels}, TopologyKey: "kubernetes.io/hostname"}}
	r.Roles = nil
	for size := range int64(2) {
		needs := model.Needs{Requests: model.Resources{"cpu": 1000, "memory": 100 + size}, AntiAffinity: apart}
		r.Roles = append(r.Roles, model.Role{Count: members / 2, Min: members / 2, Labels: labels, Needs: needs})
	}
	return r
}

// smallGangs come and go while other gangs wait. Each outlasts the next one's start, and an occupant changes as well.
type smallGangs struct {
	*placement.Engine
	next int
}

// newSmallGangs has two of the nodes taken for good.
func newSmallGangs(t testing.TB, nodes int, waiting ...*gang.Record) *smallGangs {
	s := &smallGangs{Engine: newEngine(racks(nodes)), next: 100}
	s.SetGang(inLine(0, 2, gpus(8)))
	require.Len(t, s.Decide(epoch).Placed, 1)
	for _, r := range waiting {
		s.SetGang(r)
	}
	require.Empty(t, s.Decide(epoch).Placed)
	return s
}

func (s *smallGangs) step(t testing.TB) {
	small := inLine(s.next, 1, model.Resources{"cpu": 1})
	small.Class.Preemptible = true
	s.SetGang(small)
	require.Len(t, s.Decide(epoch).Placed, 1)
	s.RemoveGang(strconv.Itoa(s.next - 1))
	s.SetOccupants("c", "n10", []model.Occupant{{Requests: model.Resources{"cpu": int64(1 + s.next%2)}}})
	s.Decide(epoch)
	s.next++
}

// bytesPerStep stands for a step's cost, since each search and each plan allocates in proportion to its gang.
func (s *smallGangs) bytesPerStep(t *testing.T) uint64 {
	const steps = 200
	s.step(t)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range steps {
		s.step(t)
	}
	runtime.ReadMemStats(&after)
	return (after.TotalAlloc - before.TotalAlloc) / steps
}

func TestWhatAWaitingGangCostsOthersDoesNotGrowWithIt(t *testing.T) {
	inClass := func(r *gang.Record, class int32) *gang.Record {
		r.Class.Value = class
		return r
	}
	lighter := func(id, members int) *gang.Record {
		r := inLine(id, members, gpus(8))
		r.Roles[0].Needs.Requests["cpu"] = 1000
		return r
	}
	for name, waiting := range map[string]func(members int) []*gang.Record{
		"of one size":           func(members int) []*gang.Record { return []*gang.Record{lighter(1, members)} },
		"of two sizes":          func(members int) []*gang.Record { return []*gang.Record{keptApart(1, members)} },
		"that may preempt them": func(members int) []*gang.Record { return []*gang.Record{inClass(keptApart(1, members), 1)} },
		"behind another head":   func(members int) []*gang.Record { return []*gang.Record{lighter(1, members), keptApart(2, members)} },
		"that fits, but is held": func(members int) []*gang.Record {
			return []*gang.Record{lighter(1, members), lighter(2, members-2)}
		},
	} {
		t.Run(name, func(t *testing.T) {
			small := newSmallGangs(t, 41, waiting(40)...).bytesPerStep(t)
			large := newSmallGangs(t, 801, waiting(800)...).bytesPerStep(t)
			assert.Less(t, large, small*3/2, "bytes for each small gang, beside 800 members and beside 40")
		})
	}
}

// A head remembers how its queue has stood on other sets of nodes, and each change to a node makes new sets.
func TestNodeChangesLeaveNoSetsOfNodesBehind(t *testing.T) {
	const size = 256
	c, nodes := newChurn(size, 100), racks(size)
	cordon := nodeChanges()[3]
	c.timeNodeChange(cordon, nodes[0])
	before := c.NodeSetsInUse()
	for _, node := range nodes {
		c.timeNodeChange(cordon, node)
	}
	require.LessOrEqual(t, c.NodeSetsInUse(), 2*before)
}

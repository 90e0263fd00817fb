package placement_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// mixedRacks is [racks], but the first nodes of each rack have no GPUs.
func mixedRacks(nodes, plainInEach int) []model.Node {
	list := racks(nodes)
	for i := range list {
		if i%64 < plainInEach {
			delete(list[i].Allocatable, "nvidia.com/gpu")
		}
	}
	return list
}

// BenchmarkPacking fills half of 10,240 nodes with work that needs no GPU. An eighth of the nodes have none,
// so a quarter of the work goes there, and the rest must strand some.
func BenchmarkPacking(b *testing.B) {
	const size, membersOnNode = 10_240, 4
	each := model.Resources{"cpu": 22_000, "memory": 64 << 30}
	for _, c := range []struct {
		name    string
		members int
		rule    model.Topology
	}{
		{"lone", 1, model.Topology{}},
		{"gangs of 8", 8, model.Topology{}},
		{"gangs of 8 in one rack", 8, model.Topology{Required: "rack"}},
		{"gangs of 512", 512, model.Topology{}},
		{"segments of 8", 64, model.Topology{Required: "rack", Segment: 8}},
	} {
		b.Run(c.name, func(b *testing.B) {
			nodes, gangs := mixedRacks(size, 8), size/2*membersOnNode/c.members
			watch := stopwatch{B: b}
			for b.Loop() {
				watch.measure(func() {
					e := newEngine(nodes)
					for i := range gangs {
						r := inLine(i, c.members, each)
						r.Topology = c.rule
						e.SetGang(r)
					}
					require.Len(b, e.Decide(epoch).Placed, gangs)
				})
				watch.members += gangs * c.members
			}
			watch.report()
		})
	}
}

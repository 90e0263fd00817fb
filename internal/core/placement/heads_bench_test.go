package placement_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

const models = 50

// racksOfModels gives each rack one of the models.
func racksOfModels(count int) []model.Node {
	nodes := racks(count)
	for i := range nodes {
		nodes[i].Labels["model"] = strconv.Itoa(i / 64 % models)
	}
	return nodes
}

// mixedOnModels is a mixed gang that can use some models, whose numbers follow one another.
func mixedOnModels(usable int) func(*rand.Rand, int) *gang.Record {
	return func(random *rand.Rand, id int) *gang.Record {
		r, first := mixed(random, id), random.IntN(models)
		choice := corev1.NodeSelectorRequirement{Key: "model", Operator: corev1.NodeSelectorOpIn}
		for i := range usable {
			choice.Values = append(choice.Values, strconv.Itoa((first+i)%models))
		}
		term := corev1.NodeSelectorTerm{MatchExpressions: []corev1.NodeSelectorRequirement{choice}}
		r.Roles[0].Needs.NodeAffinity = &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}}
		return r
	}
}

// BenchmarkManyHeads times from one gang's end to the next decision, while 50 sets of nodes each have a head.
func BenchmarkManyHeads(b *testing.B) {
	const waiting = 2000
	for usable, name := range []string{1: "apart", 2: "overlapping"} {
		if usable == 0 {
			continue
		}
		b.Run(name, func(b *testing.B) {
			c := newChurnOf(racksOfModels(10_240), mixedOnModels(usable), waiting)
			require.Len(b, c.Status(c.now).Reservations, models)
			c.timeSteps(b, waiting)
		})
	}
}

// BenchmarkBesideAWaitingGang times a small gang's start and end, while a gang of mixed sizes waits for one more node.
func BenchmarkBesideAWaitingGang(b *testing.B) {
	for _, members := range []int{0, 2000} {
		b.Run(fmt.Sprint(members, " members"), func(b *testing.B) {
			var waiting []*gang.Record
			if members > 0 {
				waiting = append(waiting, keptApart(1, members))
			}
			s := newSmallGangs(b, 2001, waiting...)
			s.step(b) // this one makes the waiting gang's plan
			for b.Loop() {
				s.step(b)
			}
		})
	}
}

// BenchmarkEstimate explains one of the 2,000 gangs that wait for 50 sets of nodes that overlap, after each change.
func BenchmarkEstimate(b *testing.B) {
	c := newChurnOf(racksOfModels(10_240), mixedOnModels(2), 2000)
	for name, explain := range map[string]func(string, time.Time) (gang.Wait, bool){"event": c.ExplainQuickly, "why": c.Explain} {
		b.Run(name, func(b *testing.B) {
			var longest time.Duration
			estimates := 0
			for b.Loop() {
				c.step(2000, func(work func()) { work() })
				waiting := slices.Sorted(maps.Keys(c.waiting))
				began := time.Now()
				wait, _ := explain(waiting[c.random.IntN(len(waiting))], c.now)
				longest = max(longest, time.Since(began))
				if !wait.EstimatedStart.IsZero() {
					estimates++
				}
			}
			b.ReportMetric(longest.Seconds()*1000, "max-ms")
			b.ReportMetric(float64(estimates)/float64(b.N), "estimates/op")
		})
	}
}

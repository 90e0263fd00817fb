package selection_test

import (
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement/selection"
)

// problem has roles of three kinds. A kind takes its amounts of two resources.
type problem struct {
	choice    model.Choice
	roles     []selection.Role
	available []int
	room      [2]int
}

var amounts = [][2]int{{1, 3}, {3, 1}, {2, 2}}

func (p *problem) fits(counts []int) bool {
	var used [2]int
	for role, count := range counts {
		for r, amount := range amounts[p.roles[role].Kind] {
			used[r] += count * amount
		}
	}
	return used[0] <= p.room[0] && used[1] <= p.room[1]
}

func (p *problem) randomChoice(random *rand.Rand, depth int) (c model.Choice) {
	total := 0
	for range 1 + random.IntN(3) {
		if depth > 0 && len(p.roles) < 5 {
			c.Groups = append(c.Groups, p.randomChoice(random, random.IntN(depth)))
			total++
		} else if c.Groups == nil && (len(p.roles) < 7 || total == 0) {
			count := 1 + random.IntN(2)
			c.Pods = append(c.Pods, model.RoleCount{Role: len(p.roles), Count: count})
			p.roles = append(p.roles, selection.Role{Kind: random.IntN(len(amounts)), Size: 1})
			p.available = append(p.available, count)
			total += count
		}
	}
	c.Min = 1 + random.IntN(total)
	return c
}

// anyFits tries every selection that extends the counts.
func (p *problem) anyFits(counts []int) bool {
	if len(counts) == len(p.roles) {
		return p.choice.IsMetBy(counts) && p.fits(counts)
	}
	for count := range p.available[len(counts)] + 1 {
		if p.anyFits(append(counts, count)) {
			return true
		}
	}
	return false
}

func TestASelectionIsFoundIfAnyFits(t *testing.T) {
	found := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 0))
		p := &problem{room: [2]int{random.IntN(16), random.IntN(16)}}
		p.choice = p.randomChoice(random, 2)
		selector := selection.New(&p.choice, p.roles)
		minimum := selector.Minimum(p.fits)
		require.Equal(t, p.anyFits(nil), minimum != nil, "seed %d", seed)
		if minimum == nil {
			continue
		}
		found++
		require.True(t, p.fits(minimum) && p.choice.IsMetBy(minimum), "seed %d", seed)
		fullest := selector.Fullest(minimum, p.fits)
		require.True(t, p.fits(fullest), "seed %d", seed)
		for role := range minimum {
			require.True(t, minimum[role] <= fullest[role] && fullest[role] <= p.available[role], "seed %d", seed)
			if minimum[role] > 0 {
				minimum[role]--
				require.False(t, p.choice.IsMetBy(minimum), "seed %d has a needless Pod", seed)
				minimum[role]++
			}
		}
	}
	assert.Greater(t, found, 100)
}

func groupsOfOne(minimum int, sizes ...int) (*selection.Selector, func(room int) func([]int) bool) {
	choice := model.Choice{Min: minimum}
	var roles []selection.Role
	for role, size := range sizes {
		choice.Groups = append(choice.Groups, model.Choice{Min: 1, Pods: []model.RoleCount{{Role: role, Count: 1}}})
		roles = append(roles, selection.Role{Kind: size, Size: float64(size)})
	}
	return selection.New(&choice, roles), func(room int) func([]int) bool {
		return func(counts []int) bool {
			used := 0
			for role, count := range counts {
				used += count * sizes[role]
			}
			return used <= room
		}
	}
}

func TestEarlierGroupsArePreferred(t *testing.T) {
	selector, within := groupsOfOne(2, 9, 3, 2, 1)
	assert.Equal(t, []int{0, 1, 1, 0}, selector.Minimum(within(6)))
	assert.Equal(t, []int{0, 1, 1, 1}, selector.Fullest([]int{0, 1, 1, 0}, within(6)))
	assert.True(t, selector.HasAlternatives())
	selector, _ = groupsOfOne(2, 3, 3, 3)
	assert.False(t, selector.HasAlternatives())
}

func TestASearchThatRunsOutOfStepsTriesTheSmallestGroups(t *testing.T) {
	var sizes []int
	for size := 100; size > 0; size-- {
		sizes = append(sizes, size)
	}
	selector, within := groupsOfOne(50, sizes...)
	assert.NotNil(t, selector.Minimum(within(50*51/2)))
}

package victims

import (
	"math"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
)

// WholeGang is the rank of the candidate that stands for a gang's needed members.
const WholeGang = -1

// Tier ranks kinds of loss, the least first. The tier of a whole gang is the value of its priority class.
type Tier int64

// The tiers below those of whole gangs.
const (
	// Leaving is for members that are going anyway.
	Leaving Tier = math.MinInt64 + iota
	// Extra is for a member that its gang can do without.
	Extra
)

// Candidate is what can be preempted in one piece.
type Candidate struct {
	// Gang tells the candidates of different gangs apart.
	Gang int
	// Rank is that of the one member, or WholeGang.
	Rank int
	// Members have the room that would be freed. The extras of a whole gang are candidates of their own.
	Members []fit.Member
	Tier    Tier
	// Size is how much would stop, as a fraction of the pool. Work is how much would be lost, such as Size times
	// the time that it has run. Both count a whole gang's extras too.
	Size, Work float64
	// Pods are those that would stop and that some budget covers. A whole gang lists its extras too.
	Pods []Pod
	// Limited says that the problem's limit must allow this candidate.
	Limited bool
	// SameQueue says that what the members hold counts towards the problem's excess.
	SameQueue bool

	// order is the candidate's place in the problem.
	order int
	// A whole gang takes its extras with it, and whole is that gang for each of them.
	extras []*Candidate
	whole  *Candidate
	// taken says that the candidate is in the set that is being tried.
	taken bool
}

// Limit bounds which candidates may be taken together.
type Limit interface {
	// Reset begins a new set.
	Reset()
	// Allows reports whether a candidate may be added to the set.
	Allows(*Candidate) bool
	// Add adds a candidate to the set.
	Add(*Candidate)
}

// Problem is a request that does not fit or is over its queue's limit, and the candidates whose room it may have.
type Problem struct {
	// Capacity has the candidates' members booked.
	Capacity *fit.Capacity
	Request  *fit.Request
	// Candidates that are otherwise equal are taken in this order.
	Candidates []*Candidate
	// Limit may be nil if no candidate is limited.
	Limit Limit
	// Earlier has what preemptions under way have taken from the budgets.
	Earlier Disruptions
	// Excess is nil, or by resource how much the SameQueue candidates must free, on whatever nodes.
	Excess []int64
	// MayOnlyWait asks for a set even if the candidates that are leaving anyway are enough.
	MayOnlyWait bool
}

// Choose returns the candidates that must go for the request to fit and the excess to be freed. A whole gang comes
// with all of its extras. It returns nil if no set would do, or as a rule if the candidates that are leaving anyway are enough.
func Choose(p Problem) []*Candidate {
	best := newChooser(p).choose()
	if !p.MayOnlyWait && !slices.ContainsFunc(best, func(victim *Candidate) bool { return victim.Tier != Leaving }) {
		return nil
	}
	return best
}

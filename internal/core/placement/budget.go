package placement

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/muster-scheduler/muster/internal/core/model"
)

type budget struct {
	model.Budget
	selector labels.Selector
}

// SetBudgets replaces a cluster's disruption budgets.
func (e *Engine) SetBudgets(cluster string, budgets []model.Budget) {
	c, byNamespace := e.cluster(cluster, 0), map[string][]*budget{}
	for _, b := range budgets {
		// One that is unchanged does not yet reflect the victims that were counted against it.
		old := c.budgets[b.Namespace]
		if i := slices.IndexFunc(old, func(other *budget) bool { return reflect.DeepEqual(other.Budget, b) }); i >= 0 && !slices.Contains(byNamespace[b.Namespace], old[i]) {
			byNamespace[b.Namespace] = append(byNamespace[b.Namespace], old[i])
		} else if selector, err := metav1.LabelSelectorAsSelector(b.Selector); err == nil {
			byNamespace[b.Namespace] = append(byNamespace[b.Namespace], &budget{b, selector})
		}
	}
	c.budgets = byNamespace
}

// covering lists the budgets that a seat's Pod counts against.
func (e *Engine) covering(g *entry, s seat) (budgets []*budget) {
	if s.gap || s.going || g.leaving[s.rank] || g.stopping() {
		return nil
	}
	role := &g.roles[s.role]
	for _, b := range e.clusters[s.node.cluster].budgets[role.Namespace] {
		if b.selector.Matches(labels.Set(role.Labels)) {
			budgets = append(budgets, b)
		}
	}
	return budgets
}

// ledger counts one set of victims against the budgets. It is nil if there are none.
type ledger struct {
	engine *Engine
	// earlier is what the claims under way have spent.
	earlier, spent map[*budget]int
	// counted keeps an extra from counting again with its whole gang.
	counted map[*seat]bool
}

func (e *Engine) newLedger() *ledger {
	some := false
	for _, c := range e.clusters {
		some = some || len(c.budgets) > 0
	}
	if !some {
		return nil
	}
	l := &ledger{engine: e, earlier: map[*budget]int{}}
	for _, g := range e.claims {
		for b, pods := range g.spent {
			l.earlier[b] += pods
		}
	}
	return l
}

func (l *ledger) reset() {
	if l != nil {
		l.spent, l.counted = map[*budget]int{}, map[*seat]bool{}
	}
}

// spend counts a unit, unless that would break a budget and it is not forced to.
// It reports whether the unit is within every budget.
func (l *ledger) spend(u *unit, force bool) (within bool) {
	if l == nil {
		return true
	}
	seats, cost := u.seats, map[*budget]int{}
	within = true
	if u.rank == wholeGang {
		seats = u.gang.seats
	}
	for i := range seats {
		if l.counted[&seats[i]] {
			continue
		}
		for _, b := range l.engine.covering(u.gang, seats[i]) {
			cost[b]++
			within = within && l.earlier[b]+l.spent[b]+cost[b] <= b.Allowed
		}
	}
	if within || force {
		for b, pods := range cost {
			l.spent[b] += pods
		}
		for i := range seats {
			l.counted[&seats[i]] = true
		}
	}
	return within
}

// count starts afresh with these victims, and returns by how many Pods they overdraw the budgets.
func (l *ledger) count(units []*unit) (over int) {
	if l == nil {
		return 0
	}
	l.reset()
	for _, u := range units {
		l.spend(u, true)
	}
	for b, pods := range l.spent {
		over += min(pods, max(0, l.earlier[b]+pods-b.Allowed))
	}
	return over
}

// spending is what these victims take from each budget.
func (e *Engine) spending(victims []*unit) map[*budget]int {
	l := e.newLedger()
	l.count(victims)
	if l == nil {
		return nil
	}
	return l.spent
}

package victims

import (
	"reflect"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Budget is a PodDisruptionBudget as its cluster last reported it.
type Budget struct {
	spec     model.Budget
	selector labels.Selector
}

// Budgets is the disruption budgets of a pool's clusters. The zero value has none.
type Budgets struct {
	// byCluster is by cluster, and then by namespace. It has no empty entry.
	byCluster map[string]map[string][]*Budget
}

// Set replaces a cluster's budgets. A budget that is unchanged keeps its identity, so that the
// [Disruptions] which were counted against it, and which it does not reflect yet, still apply.
func (b *Budgets) Set(cluster string, specs []model.Budget) {
	old, byNamespace := b.byCluster[cluster], map[string][]*Budget{}
	for _, spec := range specs {
		list := byNamespace[spec.Namespace]
		isUnchanged := func(other *Budget) bool { return reflect.DeepEqual(other.spec, spec) && !slices.Contains(list, other) }
		if i := slices.IndexFunc(old[spec.Namespace], isUnchanged); i >= 0 {
			byNamespace[spec.Namespace] = append(list, old[spec.Namespace][i])
			continue
		}
		if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil {
			byNamespace[spec.Namespace] = append(list, &Budget{spec, selector})
		}
	}
	if len(byNamespace) == 0 {
		delete(b.byCluster, cluster)
		return
	}
	if b.byCluster == nil {
		b.byCluster = map[string]map[string][]*Budget{}
	}
	b.byCluster[cluster] = byNamespace
}

// IsEmpty reports whether no cluster has a budget.
func (b *Budgets) IsEmpty() bool { return len(b.byCluster) == 0 }

// Covering lists the budgets that a Pod of a role counts against.
func (b *Budgets) Covering(cluster string, role *model.Role) (covering []*Budget) {
	for _, budget := range b.byCluster[cluster][role.Namespace] {
		if budget.selector.Matches(labels.Set(role.Labels)) {
			covering = append(covering, budget)
		}
	}
	return covering
}

// Pod is a member of a candidate's gang, and the budgets that it counts against.
type Pod struct {
	Rank    int32
	Budgets []*Budget
}

// Disruptions counts Pods by budget.
type Disruptions map[*Budget]int

// DisruptionsOf is what a set of candidates takes from each budget.
func DisruptionsOf(set []*Candidate) Disruptions {
	var account budgetAccount
	for _, candidate := range set {
		account.add(candidate)
	}
	return account.taken
}

// budgetAccount counts one set of candidates against the budgets. The zero value is an empty set.
type budgetAccount struct {
	taken Disruptions
	// counted keeps an extra from counting again with its whole gang.
	counted sets.Set[podID]
	// base is a set to which this one would be added, if any.
	base *budgetAccount
}

type podID struct {
	gang int
	rank int32
}

func (a *budgetAccount) has(pod podID) bool {
	return a != nil && (a.counted.Has(pod) || a.base.has(pod))
}

func (a *budgetAccount) takenFrom(budget *Budget) int {
	if a == nil {
		return 0
	}
	return a.taken[budget] + a.base.takenFrom(budget)
}

// overdraft is by how many Pods a set would break budgets if it were added to the account.
func (a *budgetAccount) overdraft(set []*Candidate, earlier Disruptions) (pods int) {
	added := budgetAccount{base: a}
	for _, candidate := range set {
		added.add(candidate)
	}
	for budget, taken := range added.taken {
		pods += min(taken, max(0, earlier[budget]+added.takenFrom(budget)-budget.spec.Allowed))
	}
	return pods
}

// cost is what a candidate would add to the account.
func (a *budgetAccount) cost(candidate *Candidate) Disruptions {
	if len(candidate.Pods) == 0 {
		return nil
	}
	cost := Disruptions{}
	for _, pod := range candidate.Pods {
		if a.has(podID{candidate.Gang, pod.Rank}) {
			continue
		}
		for _, budget := range pod.Budgets {
			cost[budget]++
		}
	}
	return cost
}

// allows reports whether adding a candidate would break no budget, given what has been taken from them earlier.
func (a *budgetAccount) allows(candidate *Candidate, earlier Disruptions) bool {
	for budget, pods := range a.cost(candidate) {
		if earlier[budget]+a.takenFrom(budget)+pods > budget.spec.Allowed {
			return false
		}
	}
	return true
}

func (a *budgetAccount) add(candidate *Candidate) {
	if len(candidate.Pods) == 0 {
		return
	}
	if a.taken == nil {
		a.taken = Disruptions{}
		a.counted = sets.New[podID]()
	}
	for budget, pods := range a.cost(candidate) {
		a.taken[budget] += pods
	}
	for _, pod := range candidate.Pods {
		a.counted.Insert(podID{candidate.Gang, pod.Rank})
	}
}

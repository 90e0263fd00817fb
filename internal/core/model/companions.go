package model

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
)

// Companions lists those of a composite's other gangs that are preempted together with g: the ones that share
// a [Role.PreemptedWith] name with it, and their companions in turn. preemptedWith gives a gang's names.
func Companions[G any](g G, siblings []G, preemptedWith func(G) sets.Set[string]) (companions []G) {
	names := preemptedWith(g)
	siblings = slices.Clone(siblings)
	sharesName := func(other G) bool { return len(names.Intersection(preemptedWith(other))) > 0 }
	for len(names) > 0 {
		i := slices.IndexFunc(siblings, sharesName)
		if i < 0 {
			break
		}
		names = names.Union(preemptedWith(siblings[i]))
		companions = append(companions, siblings[i])
		siblings = slices.Delete(siblings, i, i+1)
	}
	return companions
}

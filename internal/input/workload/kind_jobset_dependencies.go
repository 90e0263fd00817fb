package workload

import (
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/sets"
)

// dependency is an entry in the dependsOn of a replicated job.
type dependency struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}

// needsCompletion is false for a dependency that only needs the other replicated job to be ready.
func (d dependency) needsCompletion() bool { return d.Status == "Complete" }

// isBlocked reports whether a replicated job still waits for another to complete, either itself or through a dependency.
// The two sets have the names of the earlier replicated jobs that are blocked, and of those that have completed.
func isBlocked(dependsOn []dependency, blocked, completed sets.Set[string]) bool {
	return slices.ContainsFunc(dependsOn, func(other dependency) bool {
		awaitsCompletion := other.needsCompletion() && !completed.Has(other.Name)
		return awaitsCompletion || blocked.Has(other.Name)
	})
}

// jobSetDependencies is a JobSet without its templates, which would be slow to decode for each change to a Pod.
type jobSetDependencies struct {
	Spec struct {
		ReplicatedJobs []struct {
			Name      string       `json:"name"`
			DependsOn []dependency `json:"dependsOn"`
		} `json:"replicatedJobs"`
	} `json:"spec"`
}

// rolesOutsideGang returns the names of the replicated jobs that wait for a completion while another replicated job may be
// running. They could join the running gang only Pod by Pod, so each of their Jobs is a gang of its own.
//
// For example, if "server" and "init" start together and "worker" waits for "init" to complete, the result is "worker".
// Without "server" the result is empty: "worker" is then the JobSet's whole gang once "init" has completed.
func rolesOutsideGang(set *unstructured.Unstructured) sets.Set[string] {
	prerequisites := completionPrerequisites(set)
	outside := sets.New[string]()
	for name, own := range prerequisites {
		for other, others := range prerequisites {
			otherHasCompleted := own.Has(other)
			otherMayStartEarlier := !others.IsSuperset(own)
			if otherMayStartEarlier && !otherHasCompleted {
				outside.Insert(name)
			}
		}
	}
	return outside
}

// completionPrerequisites maps each replicated job to those that are sure to have completed before it is created.
func completionPrerequisites(o *unstructured.Unstructured) map[string]sets.Set[string] {
	set, _ := convert[jobSetDependencies](o) // the JobSet's reading reports the error
	prerequisites := map[string]sets.Set[string]{}
	for _, replicated := range set.Spec.ReplicatedJobs {
		before := sets.New[string]()
		for _, other := range replicated.DependsOn {
			before = before.Union(prerequisites[other.Name])
			if other.needsCompletion() {
				before.Insert(other.Name)
			}
		}
		prerequisites[replicated.Name] = before
	}
	return prerequisites
}

// jobIsOwnGang takes the role from the name of the Job, which is SET-ROLE-INDEX.
func jobIsOwnGang(set, job *unstructured.Unstructured) bool {
	role := trimIndexSuffix(strings.TrimPrefix(job.GetName(), set.GetName()+"-"))
	return rolesOutsideGang(set).Has(role)
}

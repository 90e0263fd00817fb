package workload

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
)

type dependency struct {
	Name   string `json:"name"`
	Status string `json:"status"`
}

// latecomers are the replicated jobs that wait for some to complete while others may still run. They
// could join the gang only Pod by Pod, so each of their Jobs is a gang of its own instead.
func latecomers(set *unstructured.Unstructured) sets.Set[string] {
	var o struct {
		Spec struct {
			Jobs []struct { // its templates would be slow to read for each change to a Pod
				Name      string       `json:"name"`
				DependsOn []dependency `json:"dependsOn"`
			} `json:"replicatedJobs"`
		} `json:"spec"`
	}
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(set.Object, &o) // its reading tells of that
	// after has, for each, those that are sure to have completed before it is made.
	after, late := map[string]sets.Set[string]{}, sets.New[string]()
	for _, r := range o.Spec.Jobs {
		after[r.Name] = sets.New[string]()
		for _, on := range r.DependsOn {
			after[r.Name] = after[r.Name].Union(after[on.Name])
			if on.Status == "Complete" {
				after[r.Name].Insert(on.Name)
			}
		}
	}
	for name, done := range after {
		for other, its := range after {
			if !done.Has(other) && !its.IsSuperset(done) {
				late.Insert(name)
			}
		}
	}
	return late
}

func isLatecomer(set, job *unstructured.Unstructured) bool {
	name := strings.TrimPrefix(job.GetName(), set.GetName()+"-")
	return latecomers(set).Has(name[:max(strings.LastIndex(name, "-"), 0)])
}

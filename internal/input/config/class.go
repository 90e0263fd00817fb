package config

import "github.com/muster-scheduler/muster/internal/core/model"

// DefaultClass is the name of the default priority class, which exists without being configured.
const DefaultClass = "armada-default"

// builtInClasses exist in every installation. The file may redefine them.
var builtInClasses = []model.PriorityClass{
	{Name: DefaultClass, Value: 1000},
	{Name: "armada-preemptible", Value: 1000, Preemptible: true},
}

func (r *Rules) addBuiltInClasses() {
	for _, class := range builtInClasses {
		if _, listed := r.Class(class.Name); !listed {
			r.PriorityClasses = append(r.PriorityClasses, class)
		}
	}
}

// Class looks up a priority class. If there is no such class, it returns one with only the name, and false.
func (r *Rules) Class(name string) (model.PriorityClass, bool) {
	for _, class := range r.PriorityClasses {
		if class.Name == name {
			return class, true
		}
	}
	return model.PriorityClass{Name: name}, false
}

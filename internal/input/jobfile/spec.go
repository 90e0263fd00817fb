package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const (
	maxName            = 253
	maxJobSet          = 1023
	maxClientID        = 100
	defaultMaxRestarts = 3
)

// settings is where a file states what it wants of the gang as a whole. The
// short form has fields for these, and Armada's has annotations.
type settings struct {
	name, jobSet, size, pool, class       *yamldoc.Value
	required, preferred, segment          *yamldoc.Value
	onFailure, onPreemption, restartLimit *yamldoc.Value
}

// spec checks the settings of a gang of that size.
func (r *reader) spec(at settings, size int, onFailure model.FailurePolicy) model.Spec {
	spec := r.policies(at, r.pool(at.pool), size, onFailure)
	spec.Name, spec.JobSet, spec.Size = text(at.name, maxName), text(at.jobSet, maxJobSet), size
	spec.Class = r.class(at.class)
	if size > r.rules.MaxGangSize {
		at.size.Errorf("gang cardinality too large: exceeds global max burst size: %d members, and maxGangSize is %d; use fewer",
			size, r.rules.MaxGangSize)
	}
	return spec
}

// policies checks the settings that a job file and a Pod have in common.
func (r *reader) policies(at settings, pool config.Pool, size int, onFailure model.FailurePolicy) model.Spec {
	spec := model.Spec{
		Queue: r.queue.Name, Pool: pool.Name, Topology: r.topology(at, pool, size),
		OnMemberFailure: oneOf(at.onFailure, onFailure, model.Continue, model.FailGang, model.RestartGang),
		OnPreemption:    oneOf(at.onPreemption, model.Fail, model.Fail, model.Requeue),
		AssemblyTimeout: r.rules.AssemblyTimeout, StartTimeout: r.rules.StartTimeout,
	}
	if restarts := number(at.restartLimit, 0, defaultMaxRestarts); spec.OnMemberFailure == model.RestartGang {
		spec.MaxRestarts = restarts
	} else if at.restartLimit.Present() && restarts > 0 && !at.onFailure.Faulty() {
		at.restartLimit.Warnf("ignored, because the failure policy is %s and not restart-gang", spec.OnMemberFailure)
	}
	return spec
}

func (r *reader) pool(at *yamldoc.Value) config.Pool {
	name := at.Text()
	if name == "" && len(r.queue.Pools) > 0 {
		name = r.queue.Pools[0]
	}
	name = cmp.Or(name, config.DefaultPool)
	if !r.rules.HasPool(name) {
		at.Errorf("there is no pool %q; use one that the configuration lists", name)
	}
	r.checkAllowed(at, "pool", name, r.queue.Pools)
	pool := r.rules.Pool(name)
	if pool.WorkloadsOnly {
		at.Errorf("pool %s takes no job files, since it has workloadsOnly, which the Helm chart sets until its clusters list their namespaces; "+
			"have them listed, or create a workload with kubectl", name)
	}
	return pool
}

func (r *reader) class(at *yamldoc.Value) model.PriorityClass {
	class, ok := r.rules.Class(cmp.Or(at.Text(), config.DefaultClass))
	if !ok {
		var names []string
		for _, class := range r.rules.PriorityClasses {
			names = append(names, class.Name)
		}
		at.Errorf("there is no priority class %q; use one of %s", class.Name, strings.Join(names, ", "))
	}
	r.checkAllowed(at, "priority class", class.Name, r.queue.PriorityClasses)
	return class
}

func (r *reader) checkAllowed(at *yamldoc.Value, what, name string, allowed []string) {
	if len(allowed) > 0 && !slices.Contains(allowed, name) {
		at.Errorf("queue %s may not use the %s %q; use one of %s", r.queue.Name, what, name, strings.Join(allowed, ", "))
	}
}

func (r *reader) topology(at settings, pool config.Pool, size int) model.Topology {
	if pool.Slurm != nil {
		refuseTopology(at, pool.Name)
		return model.Topology{}
	}
	t := model.Topology{Required: at.required.Text(), Preferred: at.preferred.Text(), Segment: number(at.segment, 1, 0)}
	for _, label := range []*yamldoc.Value{at.required, at.preferred} {
		if label.Text() != "" {
			config.CheckKey(label, label.Text())
		}
	}
	if size > 1 {
		t.Required = cmp.Or(t.Required, r.rules.DefaultUniformityLabel)
	}
	switch {
	case t.Segment == 0 || at.segment.Faulty() || at.required.Faulty() || at.preferred.Faulty():
	case t.Required == "" && t.Preferred == "":
		at.segment.Errorf("a segment needs a required or preferred topology label")
	default:
		checkDivides(at.segment, size, t.Segment)
	}
	return t
}

func checkDivides(at *yamldoc.Value, size, segment int) {
	if size%segment != 0 {
		at.Errorf("%d members cannot be split into segments of %d; use a divisor of %[1]d", size, segment)
	}
}

// checkSegments refuses extras that would leave a segment part empty.
func checkSegments(at *yamldoc.Value, size int, roles []model.Role) {
	if size == 0 || at.Faulty() {
		return
	}
	for i, role := range roles {
		if extras := role.Count - role.Min; extras > 0 && (i < len(roles)-1 || extras%size != 0) {
			at.Errorf("with segments of %d, only the last role may have extras, and only a multiple of %[1]d; role %s has %d", size, role.Name, extras)
		}
	}
}

// claim checks a clientId, which a file may use only once.
func (r *reader) claim(at *yamldoc.Value) string {
	id := text(at, maxClientID)
	if first := r.clientIDs[id]; first != nil && id != "" {
		at.Errorf("the clientId %q is also at %s on line %d, so only one of the two could run; give each its own", id, first.Path(), first.Line())
	} else {
		r.clientIDs[id] = at
	}
	return id
}

// text checks something that names a gang or a job set.
func text(at *yamldoc.Value, limit int) string {
	if len(at.Text()) > limit {
		at.Errorf("this is %d bytes long, and the limit is %d", len(at.Text()), limit)
	} else if strings.ContainsFunc(at.Text(), unicode.IsControl) {
		at.Errorf("%q has a control character; remove it", at.Text())
	}
	return at.Text()
}

func number(at *yamldoc.Value, least, otherwise int) int {
	if !at.Present() {
		return otherwise
	}
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(at.Text()), ".0"))
	if err != nil || n < least {
		at.Errorf("expected a whole number, %d or more, but found %q", least, at.Text())
		return max(otherwise, least)
	}
	return n
}

func oneOf[T ~string](at *yamldoc.Value, otherwise T, choices ...T) T {
	choice := cmp.Or(T(at.Text()), otherwise)
	if !slices.Contains(choices, choice) {
		at.Errorf("%q is not one of %q", choice, choices)
		return otherwise
	}
	return choice
}

// Package check finds where a history breaks Muster's eight invariants.
//
// It shares no logic with the services, so that a bug in them cannot hide itself. It learns what a gang needs from
// the submissions, and what ran from the clusters and the members. It does not trust Muster's events, but compares
// them with those sources.
//
// It assumes that the installation had no other load, and that the history ends after a drain.
// So anything that is still under way when the history ends counts as stuck.
package check

import (
	"fmt"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// invariants are in the order of their numbers in docs/architecture.md. Each check has a file of its own.
var invariants = []struct {
	name  string
	check func(*checker)
}{
	{"All or nothing", (*checker).checkAllOrNothing},
	{"No double booking", (*checker).checkNoDoubleBooking},
	{"Whole preemption", (*checker).checkWholePreemption},
	{"Nothing accepted is lost", (*checker).checkNothingLost},
	{"One story per gang", (*checker).checkEventOrder},
	{"Nothing leaks", (*checker).checkNothingLeaks},
	{"The control plane can die", (*checker).checkControlPlaneCanDie},
	{"No harm", (*checker).checkNoHarm},
}

// Check checks every invariant. It does not change the history.
func Check(recorded *history.History) Result {
	indexed := newIndex(recorded)
	var result Result
	for i, invariant := range invariants {
		finding := Finding{Number: i + 1, Name: invariant.name, Saw: map[string]int{}, Violations: []Violation{}}
		invariant.check(&checker{index: indexed, finding: &finding})
		result.Invariants = append(result.Invariants, finding)
	}
	return result
}

// checker checks one invariant, and writes down what it finds.
type checker struct {
	*index
	finding *Finding
}

// violation reports a violation by a gang. It prints each time among the arguments as a time of day in UTC.
func (c *checker) violation(gang, format string, args ...any) {
	for i, arg := range args {
		if at, isTime := arg.(time.Time); isTime {
			args[i] = at.UTC().Format("15:04:05.000000")
		}
	}
	c.finding.Violations = append(c.finding.Violations, Violation{Gang: gang, Evidence: fmt.Sprintf(format, args...)})
}

// count adds one to a case in [Finding.Saw].
func (c *checker) count(name string) { c.finding.Saw[name]++ }

// countIf adds one to a case if the condition holds. Otherwise it makes sure that the case is listed, if only with 0.
func (c *checker) countIf(name string, condition bool) {
	count := c.finding.Saw[name]
	if condition {
		count++
	}
	c.finding.Saw[name] = count
}

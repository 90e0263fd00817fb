// Package check finds where a history breaks Muster's eight invariants.
//
// It shares no logic with the services. What a gang needs comes from what was submitted,
// and what ran from the clusters and the members; Muster's events are only claims, to be
// held against those. It takes the history to be of an installation with no other load,
// and to end after a drain, so whatever is still on its way then counts as stuck.
package check

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
)

var invariants = []struct {
	name  string
	check func(*world, *Finding)
}{
	{"All or nothing", allOrNothing},
	{"No double booking", noDoubleBooking},
	{"Whole preemption", wholePreemption},
	{"Nothing accepted is lost", nothingLost},
	{"One story per gang", oneStory},
	{"Nothing leaks", nothingLeaks},
	{"The control plane can die", controlPlaneCanDie},
	{"No harm", noHarm},
}

// Result has a finding for each invariant, in order.
type Result struct {
	Invariants []Finding `json:"invariants"`
}

// Finding is what the check of one invariant found.
type Finding struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Saw counts what there was to check, so that a pass over nothing shows.
	Saw        map[string]int `json:"saw"`
	Violations []Violation    `json:"violations"`
}

// Violation is one breach.
type Violation struct {
	// Gang is an id, or the name in a submission that has none.
	Gang     string `json:"gang,omitempty"`
	Evidence string `json:"evidence"`
}

// Check is a pure function.
func Check(h *history.History) (r Result) {
	w := index(h)
	for i, invariant := range invariants {
		f := Finding{Number: i + 1, Name: invariant.name, Saw: map[string]int{}, Violations: []Violation{}}
		invariant.check(w, &f)
		r.Invariants = append(r.Invariants, f)
	}
	return r
}

func (f *Finding) breach(gang, format string, args ...any) {
	for i, arg := range args {
		if t, ok := arg.(time.Time); ok {
			args[i] = t.UTC().Format("15:04:05.000000")
		}
	}
	f.Violations = append(f.Violations, Violation{gang, fmt.Sprintf(format, args...)})
}

// saw counts a thing if it holds, and lists it even if it never does.
func (f *Finding) saw(what string, holds bool) bool {
	n := f.Saw[what]
	if holds {
		n++
	}
	f.Saw[what] = n
	return holds
}

// Require is nil if the checks saw at least one of each of these things.
func (r Result) Require(things ...string) error {
	unseen := slices.DeleteFunc(slices.Clone(things), func(what string) bool {
		return slices.ContainsFunc(r.Invariants, func(f Finding) bool { return f.Saw[what] > 0 })
	})
	if len(unseen) == 0 {
		return nil
	}
	return fmt.Errorf("the history proves too little, since it has no %s; make more load", strings.Join(unseen, ", no "))
}

// Err is nil if no invariant is broken, and there was something to check.
func (r Result) Err() error {
	var broken []string
	for _, f := range r.Invariants {
		if len(f.Violations) > 0 {
			broken = append(broken, fmt.Sprintf("%d (%s)", f.Number, f.Name))
		}
	}
	if broken == nil {
		return r.Require("stored submissions", "members", "placements", "bookings", "gangs that ended", "stories", "attempts closed", "attempts whose members succeeded in time")
	}
	return fmt.Errorf("invariants broken: %s", strings.Join(broken, ", "))
}

// Print writes the result for people, with the first few violations of each invariant.
func (r Result) Print(w io.Writer) {
	const shown = 10
	line := func(format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }
	for _, f := range r.Invariants {
		verdict, saw := "holds", []string{}
		if n := len(f.Violations); n > 0 {
			verdict = fmt.Sprintf("BROKEN (%d)", n)
		}
		for _, what := range slices.Sorted(maps.Keys(f.Saw)) {
			saw = append(saw, fmt.Sprintf("%d %s", f.Saw[what], what))
		}
		if len(saw) == 0 {
			saw = []string{"nothing"}
		}
		line("%d. %s: %s\n   saw %s", f.Number, f.Name, verdict, strings.Join(saw, ", "))
		for _, v := range f.Violations[:min(shown, len(f.Violations))] {
			line("   ! %s", strings.TrimPrefix(v.Gang+": "+v.Evidence, ": "))
		}
		if n := len(f.Violations) - shown; n > 0 {
			line("   ! and %d more, which -o json lists", n)
		}
	}
}

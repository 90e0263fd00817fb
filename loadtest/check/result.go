package check

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
)

// maxViolationsShown is how many violations of each invariant [Result.Print] lists.
const maxViolationsShown = 10

// basicCases must occur in every history. Without them, the invariants hold only because nothing happened.
var basicCases = []string{
	"stored submissions", "members", "placements", "bookings", "gangs that ended",
	"stories", "attempts closed", "attempts whose members succeeded in time",
}

// Result has a finding for each invariant, in order.
type Result struct {
	Invariants []Finding `json:"invariants"`
}

// Finding is the result of checking one invariant.
type Finding struct {
	Number int    `json:"number"`
	Name   string `json:"name"`
	// Saw counts the cases that the check met, by name. It shows when a check passed because it had nothing to check.
	Saw        map[string]int `json:"saw"`
	Violations []Violation    `json:"violations"`
}

// Violation is one place where a history breaks an invariant.
type Violation struct {
	// Gang is the gang's id. For a submission that got no id, it is the name in the submission.
	Gang     string `json:"gang,omitempty"`
	Evidence string `json:"evidence"`
}

// Require returns an error unless the checks saw each of the named cases at least once.
func (r Result) Require(cases ...string) error {
	var unseen []string
	for _, name := range cases {
		seen := slices.ContainsFunc(r.Invariants, func(finding Finding) bool { return finding.Saw[name] > 0 })
		if !seen {
			unseen = append(unseen, name)
		}
	}
	if len(unseen) == 0 {
		return nil
	}
	return fmt.Errorf("the history proves too little, since it has no %s; make more load", strings.Join(unseen, ", no "))
}

// Err returns an error if an invariant is broken, or if the history had too little to check.
func (r Result) Err() error {
	var broken []string
	for _, finding := range r.Invariants {
		if len(finding.Violations) > 0 {
			broken = append(broken, fmt.Sprintf("%d (%s)", finding.Number, finding.Name))
		}
	}
	if len(broken) > 0 {
		return fmt.Errorf("invariants broken: %s", strings.Join(broken, ", "))
	}
	return r.Require(basicCases...)
}

// Print writes the result as text, with the first few violations of each invariant.
func (r Result) Print(w io.Writer) {
	for _, finding := range r.Invariants {
		finding.print(w)
	}
}

func (f Finding) print(w io.Writer) {
	status := "holds"
	if len(f.Violations) > 0 {
		status = fmt.Sprintf("BROKEN (%d)", len(f.Violations))
	}
	_, _ = fmt.Fprintf(w, "%d. %s: %s\n   saw %s\n", f.Number, f.Name, status, f.describeCases())
	for _, violation := range f.Violations[:min(maxViolationsShown, len(f.Violations))] {
		text := violation.Evidence
		if violation.Gang != "" {
			text = violation.Gang + ": " + text
		}
		_, _ = fmt.Fprintf(w, "   ! %s\n", text)
	}
	if hidden := len(f.Violations) - maxViolationsShown; hidden > 0 {
		_, _ = fmt.Fprintf(w, "   ! and %d more, which -o json lists\n", hidden)
	}
}

func (f Finding) describeCases() string {
	if len(f.Saw) == 0 {
		return "nothing"
	}
	var counts []string
	for _, name := range slices.Sorted(maps.Keys(f.Saw)) {
		counts = append(counts, fmt.Sprintf("%d %s", f.Saw[name], name))
	}
	return strings.Join(counts, ", ")
}

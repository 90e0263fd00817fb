// Package check finds where a history breaks Muster's seven invariants.
package check

import (
	"io"

	"github.com/muster-scheduler/muster/loadtest/history"
)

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
	Gang     string `json:"gang,omitempty"`
	Evidence string `json:"evidence"`
}

// Check is a pure function.
func Check(*history.History) Result { panic("not written yet") }

// Err is nil if no invariant is broken.
func (Result) Err() error { panic("not written yet") }

// Print writes the result for people.
func (Result) Print(io.Writer) { panic("not written yet") }

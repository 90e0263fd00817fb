// Package trial has the experiments that run on a rig: faults, failover, share and soak.
package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"text/tabwriter"

	"github.com/muster-scheduler/muster/loadtest/check"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// Trial is an experiment. It is given a folder and a binary, and sets the other options itself.
type Trial interface {
	Run(ctx context.Context, o rig.Options, progress io.Writer) (Outcome, error)
}

// Outcome is what a trial found. One that was cut short may return an outcome beside its error.
type Outcome interface {
	Print(io.Writer)
	// Err is nil if every check passed and every target was met.
	Err() error
}

// Audit is the judgement of a load that has drained.
type Audit struct {
	Load      load.Report  `json:"load"`
	Check     check.Result `json:"check"`
	Leftovers []string     `json:"leftovers"`
}

// audit also saves the history in the run's folder. A run that was cut short is not
// judged, since all that was on its way would count as lost.
func audit(ctx context.Context, r *rig.Rig, dir string, h *history.History) (Audit, error) {
	if err := cmp.Or(h.Save(filepath.Join(dir, "history")), context.Cause(ctx)); err != nil {
		return Audit{}, err
	}
	leftovers, err := r.Leftovers(ctx)
	if err != nil {
		leftovers = []string{"the store could not be read: " + err.Error()}
	}
	return Audit{Load: load.Measure(h), Check: check.Check(h), Leftovers: leftovers}, nil
}

// Print writes the audit for people.
func (a Audit) Print(w io.Writer) {
	a.Load.Print(w)
	say(w, "")
	a.Check.Print(w)
	if len(a.Leftovers) == 0 {
		say(w, "No dead letter, live record or unhandled work is left.")
	}
	for _, leftover := range a.Leftovers {
		say(w, "LEFT OVER: %s", leftover)
	}
}

// Err is nil if no invariant is broken and nothing is left over.
func (a Audit) Err() error {
	if len(a.Leftovers) > 0 {
		return errors.Join(a.Check.Err(), errors.New(strings.Join(a.Leftovers, "; ")))
	}
	return a.Check.Err()
}

// runLoad makes the standard load on a rig, over a connection of its own.
func runLoad(ctx context.Context, r *rig.Rig, o load.Options) (*history.History, error) {
	nc, err := r.Connect()
	if err != nil {
		return nil, err
	}
	o.Config, o.Drain = []byte(load.Config), rig.Patience
	return load.Run(ctx, nc, o)
}

// say writes a line. There is nowhere to report that it could not.
func say(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }

// table lines up the tabs in what rows writes, and ends with an empty line.
func table(w io.Writer, rows func(io.Writer)) {
	aligned := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	rows(aligned)
	_ = aligned.Flush()
	say(w, "")
}

func verdict(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

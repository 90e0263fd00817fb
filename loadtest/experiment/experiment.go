// Package experiment has the runs of the load test that need a test environment of their own: faults, failover,
// share and soak. Each starts its environment, puts load on it, and returns a result that says whether its targets were met.
package experiment

import (
	"context"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// Experiment is one such run.
type Experiment interface {
	// Run is given the options' Dir and Muster, and sets the other options itself.
	// If it is cut short, it may return a partial result beside its error.
	Run(ctx context.Context, options testenv.Options, progress io.Writer) (Result, error)
}

// Result is what an experiment found. It can be encoded as JSON.
type Result interface {
	// Print writes the result as text.
	Print(io.Writer)
	// Err is nil if every check passed and every target was met.
	Err() error
}

// printLine ignores a failed write, since there is nowhere to report it.
func printLine(w io.Writer, format string, args ...any) { _, _ = fmt.Fprintf(w, format+"\n", args...) }

// printTable aligns the tab-separated columns that printRows writes, and adds an empty line.
func printTable(w io.Writer, printRows func(table io.Writer)) {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	printRows(table)
	_ = table.Flush()
	printLine(w, "")
}

func metOrMissed(met bool) string {
	if met {
		return "met"
	}
	return "MISSED"
}

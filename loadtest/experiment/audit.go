package experiment

import (
	"context"
	"errors"
	"io"
	"path/filepath"
	"strings"

	"github.com/muster-scheduler/muster/loadtest/check"
	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// runLoad makes a load over a connection of its own. Unless the options have a configuration, the environment's must be [load.Config].
func runLoad(ctx context.Context, env *testenv.Env, options load.Options) (*history.History, error) {
	conn, err := env.Connect()
	if err != nil {
		return nil, err
	}
	if options.Config == nil {
		options.Config = []byte(load.Config)
	}
	options.Drain = wait.Limit
	return load.Run(ctx, conn, options)
}

// Audit is what is checked after a load has drained: its throughput, the invariants, and what is left in the store.
type Audit struct {
	Load      load.Report  `json:"load"`
	Check     check.Result `json:"check"`
	Leftovers []string     `json:"leftovers"`
}

func historyDir(runDir string) string { return filepath.Join(runDir, "history") }

// saveAndAudit saves the history in the run's folder, and audits it. It does not audit a run that was cut short,
// since every gang that was still under way would count as lost.
func saveAndAudit(ctx context.Context, env *testenv.Env, dir string, recorded *history.History) (Audit, error) {
	if err := recorded.Save(historyDir(dir)); err != nil {
		return Audit{}, err
	}
	if err := context.Cause(ctx); err != nil {
		return Audit{}, err
	}
	leftovers, err := env.Leftovers(ctx)
	if err != nil {
		leftovers = []string{"the store could not be read: " + err.Error()}
	}
	return Audit{Load: load.Measure(recorded), Check: check.Check(recorded), Leftovers: leftovers}, nil
}

// Print writes the audit as text.
func (a Audit) Print(w io.Writer) {
	a.Load.Print(w)
	printLine(w, "")
	a.Check.Print(w)
	if len(a.Leftovers) == 0 {
		printLine(w, "No dead letter, live record or unhandled work is left.")
	}
	for _, leftover := range a.Leftovers {
		printLine(w, "LEFT OVER: %s", leftover)
	}
}

// Err is nil if no invariant is broken and nothing is left over.
func (a Audit) Err() error {
	if len(a.Leftovers) > 0 {
		return errors.Join(a.Check.Err(), errors.New(strings.Join(a.Leftovers, "; ")))
	}
	return a.Check.Err()
}

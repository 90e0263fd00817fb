// Package speed measures the whole pipeline beside JetStream's floor, in one run. CPU time is
// that of NATS, the services and the load together.
package speed

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/loadtest/rig"
	"github.com/muster-scheduler/muster/loadtest/trial"
)

// Speed is the trial.
type Speed struct {
	// Gangs is how many the rate is measured over, and Waiting how long the longer line is.
	Gangs, Waiting int
	// Replicated has three servers that sync every write.
	Replicated bool
	// Only names the measures to make. Empty means all.
	Only []string
	// Profile, if set, is the file for a CPU profile of Muster's part of the rate.
	Profile string
}

var measures = []struct {
	name string
	make func(*run, context.Context) error
}{
	{"rate", (*run).rate}, {"lasting", (*run).lasting}, {"large", (*run).large}, {"waiting", (*run).waiting}, {"idle", (*run).idle},
}

// Measures names them.
func Measures() (names []string) {
	for _, m := range measures {
		names = append(names, m.name)
	}
	return names
}

type run struct {
	Speed
	outcome
	dir, muster string
}

// Run makes each measure on servers of its own.
func (s Speed) Run(ctx context.Context, o rig.Options, progress io.Writer) (trial.Outcome, error) {
	for _, name := range s.Only {
		if !slices.Contains(Measures(), name) {
			return nil, fmt.Errorf("there is no measure %q; use %s", name, strings.Join(Measures(), ", "))
		}
	}
	r := &run{Speed: s, dir: o.Dir, muster: o.Muster}
	for _, m := range measures {
		if len(s.Only) > 0 && !slices.Contains(s.Only, m.name) {
			continue
		}
		_, _ = fmt.Fprintln(progress, "measuring:", m.name)
		if err := m.make(r, ctx); err != nil {
			return r.outcome, fmt.Errorf("%s: %w", m.name, err)
		}
	}
	return r.outcome, nil
}

// onServers leaves nothing behind for the next measure to pay for.
func (r *run) onServers(ctx context.Context, measure func(*servers) error) error {
	dir, err := os.MkdirTemp(r.dir, "")
	if err != nil {
		return err
	}
	defer debug.FreeOSMemory()
	defer func() { _ = os.RemoveAll(dir) }() // or it goes with the run's folder
	s, err := startServers(ctx, dir, r.Replicated)
	defer s.close()
	if err != nil {
		return err
	}
	return measure(s)
}

// Package speed measures Muster's whole pipeline. In the same run it measures the floor: the JetStream
// operations of a gang's life with no logic between them, which no implementation could beat.
//
// CPU time is always that of NATS, the services and the load together.
package speed

import (
	"context"
	"fmt"
	"io"
	"os"
	"runtime/debug"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/loadtest/experiment"
	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// Speed is an [experiment.Experiment]. It starts embedded NATS servers, and no test environment.
type Speed struct {
	// Gangs is the number of gangs over which the rate is measured.
	Gangs int
	// Waiting is the number of gangs in the longest line.
	Waiting int
	// Replicated uses three NATS servers that sync every write, and not one that never syncs.
	Replicated bool
	// Only names the measures to take. If it is empty, all are taken.
	Only []string
	// Profile, if set, is the file for a CPU profile of Muster at its full rate.
	Profile string
}

var measures = []struct {
	name string
	take func(*benchmark, context.Context) error
}{
	{"rate", (*benchmark).measureRate},
	{"lasting", (*benchmark).measureLongRunningGangs},
	{"large", (*benchmark).measureLargeGang},
	{"waiting", (*benchmark).measureWaiting},
	{"idle", (*benchmark).measureIdle},
}

// Measures returns the names of all measures.
func Measures() []string {
	var names []string
	for _, measure := range measures {
		names = append(names, measure.name)
	}
	return names
}

// benchmark is the state of one call of [Speed.Run].
type benchmark struct {
	Speed
	dir          string
	musterBinary string
	result       result
}

// Run takes each measure on new servers.
func (s Speed) Run(ctx context.Context, options testenv.Options, progress io.Writer) (experiment.Result, error) {
	for _, name := range s.Only {
		if !slices.Contains(Measures(), name) {
			return nil, fmt.Errorf("there is no measure %q; use %s", name, strings.Join(Measures(), ", "))
		}
	}
	bench := &benchmark{Speed: s, dir: options.Dir, musterBinary: options.Muster}
	for _, measure := range measures {
		if len(s.Only) > 0 && !slices.Contains(s.Only, measure.name) {
			continue
		}
		_, _ = fmt.Fprintln(progress, "measuring:", measure.name)
		if err := measure.take(bench, ctx); err != nil {
			return bench.result, fmt.Errorf("%s: %w", measure.name, err)
		}
	}
	return bench.result, nil
}

// withServers runs new NATS servers while use runs. It then frees their disk and memory, so that they do not slow the next measure.
func (b *benchmark) withServers(ctx context.Context, use func(*servers) error) error {
	dir, err := os.MkdirTemp(b.dir, "")
	if err != nil {
		return err
	}
	defer debug.FreeOSMemory()
	defer func() { _ = os.RemoveAll(dir) }() // Whatever is left goes with the run's folder.

	natsServers := newServers(dir)
	defer natsServers.close()
	if b.Replicated {
		err = natsServers.startCluster(ctx)
	} else {
		err = natsServers.startSingle()
	}
	if err != nil {
		return err
	}
	return use(natsServers)
}

package cli

import (
	"cmp"
	"context"
	"errors"
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

func (c *cli) runCommand() *cobra.Command {
	d := daemon{logLevel: "error"}
	cmd := &cobra.Command{
		Use:   "run FILE...",
		Short: "Run job files to their end, with nothing else needed",
		Long: `Start everything in this process, submit the files, show events and members' output,
and stop. It exits 0 only if every gang succeeded. At the end it shows the CPU and memory
that local members requested and used.

A gang that lacks members, or can never fit, fails at once. Ctrl-C stops every member
and waits out its grace period; a second Ctrl-C kills them. If this process is killed,
so are its local members.`,
		Example: `  muster run gang.yaml
  muster run --config muster.yaml leader.yaml workers.yaml`,
		Args: cobra.MinimumNArgs(1),
		RunE: c.action(func(ctx context.Context, args []string) error { return c.run(ctx, d, args) }),
	}
	c.outputFlag(cmd)
	cmd.Flags().StringVar(&d.config, "config", "", "the configuration file (default: four virtual nodes in two racks)")
	return cmd
}

func (c *cli) run(ctx context.Context, d daemon, names []string) error {
	files, err := c.readFiles(names)
	if err != nil {
		return err
	}
	options, err := c.options(d)
	if err != nil {
		return err
	}
	options.Config.SubmittedOnly = true
	// Every way of being told to stop is caught, so that members get their grace period.
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGPIPE)
	defer signal.Stop(signals)

	scratch, err := local.NewScratch()
	if err != nil {
		return err
	}
	defer scratch.Remove()
	options.Data = scratch.Data
	muster, err := app.Embed(ctx, options, app.NoPort, "")
	if err != nil {
		return err
	}
	defer muster.Close()
	if err := c.use(muster.Conn); err != nil {
		return err
	}

	r := &localRun{cli: c, records: muster.State().Gangs, tails: map[string]func() error{}}
	if err := r.submitAll(ctx, files); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() { abort(r.handleSignals(ctx, signals)) }()
	if err := r.show(ctx); err != nil {
		abort(err)
		return context.Cause(ctx)
	}
	// The outcome is the gangs', whatever becomes of the table.
	if err := r.showUsage(ctx, options.Config.Clusters); err != nil {
		r.stderr.line("muster: cannot show what the members used: %v", err)
	}
	return r.outcome
}

// localRun is one muster run.
type localRun struct {
	*cli
	records *gangs.Store
	gangs   []gang.Ref
	outcome error
	// tails holds, by gang, a function that waits for its output to be printed.
	tails map[string]func() error
}

func (r *localRun) submitAll(ctx context.Context, files []file) error {
	for _, f := range files {
		e, err := r.submit(ctx, f)
		if err != nil {
			return err
		}
		if !r.json() {
			err = r.printVerdict(f.name, e, false)
		} else if r.stderr.faults(f.name, e.Verdict.Errors, e.Verdict.Warnings); e.ID != "" {
			err = r.printEvent(e)
		}
		if err != nil {
			return err
		}
		if e.Kind == events.Rejected {
			r.outcome = errFailed
		}
		for _, g := range e.Verdict.Gangs {
			r.gangs = append(r.gangs, gang.Ref{Queue: e.Queue(), ID: g.ID})
		}
	}
	return nil
}

func (r *localRun) handleSignals(ctx context.Context, signals <-chan os.Signal) error {
	for first := true; ; first = false {
		select {
		case <-ctx.Done():
			return nil
		case <-signals:
		}
		if !first {
			return errors.New("interrupted again; every member is being killed")
		}
		r.stderr.line("Stopping every member. Press Ctrl-C again to kill them.")
		for _, ref := range r.gangs {
			if err := r.client.Cancel(ctx, ref.Queue, ref.ID); err != nil {
				return err
			}
		}
	}
}

func (r *localRun) show(ctx context.Context) error {
	var filter client.Filter
	for _, ref := range r.gangs {
		filter.Gangs = append(filter.Gangs, ref.ID)
	}
	if len(filter.Gangs) == 0 {
		return nil
	}
	return r.client.Watch(ctx, filter, func(e events.Event) error {
		ref := gang.Ref{Queue: e.Queue(), ID: e.Subject}
		switch {
		case e.Kind == events.Waiting, e.Kind == events.Unschedulable && e.Gang.Reason.Lasting():
			// Every file is submitted by now, and no node will be added.
			if _, err := r.records.Apply(ctx, ref, gang.Abandon{}); err != nil {
				return err
			}
		case e.Kind == events.Requeued, e.Kind.Final():
			if err := r.endTail(ctx, e); err != nil {
				return err
			}
		case e.Kind == events.Running, e.Kind == events.Stopping:
			defer r.startTail(ctx, e) // after the event is printed
		}
		if e.Kind.Final() && e.Kind != events.Succeeded {
			r.outcome = errFailed
		}
		return r.printEvent(e)
	})
}

// startTail prints the output of the event's attempt, unless that has begun.
func (r *localRun) startTail(ctx context.Context, e events.Event) {
	if r.tails[e.Subject] != nil {
		return
	}
	hurry, done := make(chan struct{}), make(chan error, 1)
	t := tail{LogsRequest: query.LogsRequest{ID: e.Subject, Attempt: e.Gang.Attempt}, queue: e.Queue(), follow: true, hurry: hurry, out: r.stdout}
	if e.Kind == events.Requeued {
		t.Attempt-- // the event belongs to the attempt that follows
	}
	if len(r.gangs) > 1 {
		t.label = e.Gang.Name + " "
	}
	if r.json() {
		t.out = r.stderr // standard output is for the events
	}
	go func() {
		_, err := r.tail(ctx, t)
		done <- err
	}()
	r.tails[e.Subject] = func() error {
		close(hurry)
		return <-done
	}
}

// endTail returns once all the output of the attempt that the event ends is printed.
func (r *localRun) endTail(ctx context.Context, e events.Event) error {
	r.startTail(ctx, e)
	defer delete(r.tails, e.Subject)
	return r.tails[e.Subject]()
}

// shownRoles keeps the table from pushing the members' output off the screen.
const shownRoles = 20

// showUsage prints what one member of each role requested, and what it used.
func (r *localRun) showUsage(ctx context.Context, clusters []config.Cluster) error {
	var used []advice.Usage
	for _, settings := range clusters {
		for request, more := (query.UsageRequest{}), settings.Local != nil; more; more = request.After != "" {
			page, err := ask(ctx, r.cli, query.ClusterUsage, settings.Name, request)
			if err != nil {
				return err
			}
			used, request.After = append(used, page.Items...), page.Next
		}
	}
	if len(used) == 0 {
		return nil
	}
	slices.SortStableFunc(used, func(a, b advice.Usage) int {
		return cmp.Compare(b.CPU.Requested*b.Ran.Seconds(), a.CPU.Requested*a.Ran.Seconds())
	})
	rows := [][]string{{"GANG", "ROLE", "CPU REQUESTED", "P95", "PEAK", "MEMORY REQUESTED", "P95", "PEAK"}}
	for _, u := range used[:min(len(used), shownRoles)] {
		rows = append(rows, slices.Concat([]string{u.Queue + "/" + u.Workload, u.Container}, amounts(u.CPU, advice.Cores), amounts(u.Memory, advice.Bytes)))
	}
	out := r.stdout
	if r.json() {
		out = r.stderr // standard output is for the events
	}
	out.line("")
	err := out.table(rows)
	if len(used) > shownRoles {
		out.line("These are the %d of %d roles that booked the most CPU time.", shownRoles, len(used))
	}
	return err
}

func amounts(m advice.Measure, format func(float64) string) []string {
	if m.Missing {
		return []string{format(m.Requested), "", ""}
	}
	return []string{format(m.Requested), format(m.P95), format(m.Peak)}
}

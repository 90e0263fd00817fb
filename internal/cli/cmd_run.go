package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cli/render"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

func (c *cli) runCommand() *cobra.Command {
	flags := appFlags{logLevel: "error"}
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
		RunE: c.runE(func(ctx context.Context, args []string) error { return c.run(ctx, args, flags) }),
	}
	c.addOutputFlag(cmd)
	cmd.Flags().StringVar(&flags.configPath, "config", "", "the configuration file (default: four virtual nodes in two racks)")
	return cmd
}

func (c *cli) run(ctx context.Context, fileNames []string, flags appFlags) error {
	files, err := c.readFiles(fileNames)
	if err != nil {
		return err
	}
	options, err := c.appOptions(flags)
	if err != nil {
		return err
	}
	options.Config.SubmittedOnly = true
	// Every signal that would end the process is caught, so that members get their grace period.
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
	if err := c.setConnection(muster.Conn); err != nil {
		return err
	}

	r := &localRun{cli: c, records: muster.State().Gangs, tails: map[string]runningTail{}}
	if err := r.submitFiles(ctx, files); err != nil {
		return err
	}
	ctx, abort := context.WithCancelCause(ctx)
	defer abort(nil)
	go func() { abort(r.handleSignals(ctx, signals)) }()
	if err := r.watchGangs(ctx); err != nil {
		abort(err)
		return context.Cause(ctx) // If a signal ended the watch, its error is the cause.
	}
	// The exit code depends only on the gangs, so a failure here is only printed.
	if err := r.printUsage(ctx, options.Config.Clusters); err != nil {
		c.stderr.Line("muster: cannot show what the members used: %v", err)
	}
	if r.failed {
		return errFailedSilently
	}
	return nil
}

// localRun is the state of one muster run.
type localRun struct {
	*cli
	records *gangs.Store
	gangs   []gang.Ref
	// failed is true once a file is rejected, or a gang ends without success.
	failed bool
	// tails has the goroutine that prints each gang's output, by gang id.
	tails map[string]runningTail
}

type runningTail struct {
	skipPauses chan struct{}
	done       chan error
}

// textOutput is where everything but the events goes. With JSON, standard output is reserved for the events.
func (r *localRun) textOutput() *render.Printer {
	if r.wantsJSON() {
		return r.stderr
	}
	return r.stdout
}

func (r *localRun) submitFiles(ctx context.Context, files []inputFile) error {
	for _, file := range files {
		verdict, err := r.submitFile(ctx, file)
		if err != nil {
			return err
		}
		if err := r.printVerdictEvent(file.name, verdict); err != nil {
			return err
		}
		if verdict.Kind == events.Rejected {
			r.failed = true
		}
		for _, accepted := range verdict.Verdict.Gangs {
			r.gangs = append(r.gangs, gang.Ref{Queue: verdict.Queue(), ID: accepted.ID})
		}
	}
	return nil
}

func (r *localRun) printVerdictEvent(fileName string, verdict events.Event) error {
	r.stderr.Faults(fileName, verdict.Verdict)
	if !r.wantsJSON() {
		r.stdout.Verdict(fileName, verdict.Verdict)
		return nil
	}
	if verdict.ID == "" {
		return nil // The file was too large to send, so there is no real event.
	}
	return r.printEvent(verdict)
}

// handleSignals cancels every gang at the first signal, and returns an error at the second. It returns nil once ctx ends.
func (r *localRun) handleSignals(ctx context.Context, signals <-chan os.Signal) error {
	select {
	case <-ctx.Done():
		return nil
	case <-signals:
	}
	r.stderr.Line("Stopping every member. Press Ctrl-C again to kill them.")
	for _, ref := range r.gangs {
		if err := r.client.Cancel(ctx, ref.Queue, ref.ID); err != nil {
			return err
		}
	}
	select {
	case <-ctx.Done():
		return nil
	case <-signals:
		return errors.New("interrupted again; every member is being killed")
	}
}

// watchGangs prints the gangs' events and output until all gangs have ended.
func (r *localRun) watchGangs(ctx context.Context) error {
	if len(r.gangs) == 0 {
		return nil
	}
	var filter client.Filter
	for _, ref := range r.gangs {
		filter.Gangs = append(filter.Gangs, ref.ID)
	}
	return r.client.Watch(ctx, filter, func(e events.Event) error { return r.handleEvent(ctx, e) })
}

// handleEvent prints an event. An attempt's output appears after its running event, and before the event that ends it.
func (r *localRun) handleEvent(ctx context.Context, e events.Event) error {
	if wouldWaitForever(e) {
		if _, err := r.records.Apply(ctx, gang.Ref{Queue: e.Queue(), ID: e.Subject}, gang.Abandon{}); err != nil {
			return err
		}
	}
	if e.Kind == events.Requeued || e.Kind.Final() {
		if err := r.finishTail(ctx, e); err != nil {
			return err
		}
	}
	if e.Kind.Final() && e.Kind != events.Succeeded {
		r.failed = true
	}
	if err := r.printEvent(e); err != nil {
		return err
	}
	if e.Kind == events.Running || e.Kind == events.Stopping {
		r.startTail(ctx, e)
	}
	return nil
}

// wouldWaitForever reports whether a gang waits for more members or for other nodes.
// Neither can come, because every file is already submitted and no node will be added.
func wouldWaitForever(e events.Event) bool {
	if e.Kind == events.Unschedulable {
		return e.Gang.Reason.Lasting()
	}
	return e.Kind == events.Waiting
}

// startTail starts printing the output of the event's attempt, unless that has already started.
func (r *localRun) startTail(ctx context.Context, e events.Event) {
	if _, started := r.tails[e.Subject]; started {
		return
	}
	running := runningTail{skipPauses: make(chan struct{}), done: make(chan error, 1)}
	r.tails[e.Subject] = running
	tail := logTail{
		queue:      e.Queue(),
		gangID:     e.Subject,
		attempt:    e.Gang.Attempt,
		follow:     true,
		skipPauses: running.skipPauses,
		out:        r.textOutput(),
	}
	if e.Kind == events.Requeued {
		tail.attempt-- // A requeued event carries the number of the next attempt.
	}
	if len(r.gangs) > 1 {
		tail.style.Label = e.Gang.Name + " "
	}
	go func() {
		_, err := r.tailLogs(ctx, tail)
		running.done <- err
	}()
}

// finishTail returns once all output of the attempt that the event ends is printed.
func (r *localRun) finishTail(ctx context.Context, e events.Event) error {
	r.startTail(ctx, e)
	running := r.tails[e.Subject]
	delete(r.tails, e.Subject)
	close(running.skipPauses)
	return <-running.done
}

// printUsage prints what one member of each role requested and used on the local clusters.
func (r *localRun) printUsage(ctx context.Context, clusters []config.Cluster) error {
	var usage []advice.Usage
	for _, cluster := range clusters {
		if cluster.Local == nil {
			continue
		}
		clusterUsage, err := askAllPages(ctx, r.cli, query.ClusterUsage, cluster.Name, func(page query.PageRequest) query.UsageRequest {
			return query.UsageRequest{PageRequest: page}
		})
		if err != nil {
			return err
		}
		usage = append(usage, clusterUsage...)
	}
	return r.textOutput().Usage(usage)
}

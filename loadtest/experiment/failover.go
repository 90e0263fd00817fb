package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"
	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// failoverTarget is the longest that placement may pause after a pool's owner is killed.
const failoverTarget = 5 * time.Second

const failoverConfig = `clusters:
  - name: main
    simulated:
      nodes:
        - {name: gpu, count: 64, resources: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
        - {name: cpu, count: 4, resources: {cpu: 64, memory: 512Gi}}
`

const failoverGangFile = `name: %s
roles:
  - {name: worker, count: %d, image: none, command: ["true"], resources: {cpu: 1, memory: 1Gi, nvidia.com/gpu: %d},
     annotations: {muster.dev/simulated-duration: %s}}
`

const (
	probeQueue   = "probes"
	waiterPrefix = "waiter-"
)

// Failover kills a pool's owner while gangs wait, and measures the time until the next placement.
//
// One gang, the holder, takes every GPU, and the waiting gangs all need GPUs. The placement
// that is timed is that of a probe, which is a gang that needs no GPU.
type Failover struct {
	// Waiting is the number of gangs in the pool's line.
	Waiting  int
	Kills    int
	Replicas int
}

type failoverGang struct {
	queue    string
	name     string
	members  int
	gpus     int
	duration string
}

var holderGang = failoverGang{queue: probeQueue, name: "holder", members: 64, gpus: 8, duration: "1000h"}

func probeGang(name string) failoverGang {
	return failoverGang{queue: probeQueue, name: name, members: 2, gpus: 0, duration: "0s"}
}

// waitingGang spreads the gangs over 8 queues and 20 shapes: 1 to 16 members, with 1 to 8 GPUs each.
func waitingGang(index int) failoverGang {
	return failoverGang{
		queue:    fmt.Sprintf("team-%d", index%8),
		name:     fmt.Sprint(waiterPrefix, index),
		members:  1 << (index % 5),
		gpus:     1 << (index / 5 % 4),
		duration: "1h",
	}
}

// Run implements [Experiment].
func (f Failover) Run(ctx context.Context, options testenv.Options, progress io.Writer) (Result, error) {
	options.Config = failoverConfig
	options.Replicas = f.Replicas
	options.Gangs = f.Waiting
	result := failoverResult{TargetSeconds: failoverTarget.Seconds(), Kills: []takeover{}}
	err := testenv.Run(ctx, options, func(ctx context.Context, env *testenv.Env) error {
		musterClient, err := client.New(env.JS.Conn())
		if err != nil {
			return err
		}
		run := failoverRun{Failover: f, env: env, client: musterClient, progress: progress}
		return run.measure(ctx, &result)
	})
	return result, err
}

// failoverRun is a [Failover] with its running environment.
type failoverRun struct {
	Failover
	env      *testenv.Env
	client   *client.Client
	progress io.Writer
}

// measure adds each kill to the result, so that the result keeps the earlier kills if a later one fails.
func (r failoverRun) measure(ctx context.Context, result *failoverResult) error {
	holderID, err := r.submitAndAwaitPlaced(ctx, holderGang)
	if err != nil {
		return err
	}
	if err := r.fillLine(ctx); err != nil {
		return err
	}
	for round := range r.Kills {
		kill, err := r.killOwner(ctx, round)
		if err != nil {
			return err
		}
		printLine(r.progress, "killed %s; placed again after %.2f s", kill.Killed, kill.Seconds)
		result.Kills = append(result.Kills, kill)
	}
	if r.Waiting == 0 {
		return nil
	}
	return r.checkLineIsServed(ctx, holderID)
}

func (r failoverRun) fillLine(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i := 0; i < r.Waiting && ctx.Err() == nil; i++ {
		group.Go(func() error { return r.submit(ctx, waitingGang(i)) })
		if (i+1)%1000 == 0 {
			printLine(r.progress, "submitted %d of %d", i+1, r.Waiting)
		}
	}
	return group.Wait()
}

// killOwner kills the pool's owner, times the placement of a probe, and starts the killed process again.
func (r failoverRun) killOwner(ctx context.Context, round int) (takeover, error) {
	// A first probe shows that the owner has caught up with the line, and that a probe fits.
	if _, err := r.submitAndAwaitPlaced(ctx, probeGang(fmt.Sprintf("before-%d", round))); err != nil {
		return takeover{}, err
	}
	owner, err := r.env.LockOwner(ctx, "place", "default")
	if err != nil {
		return takeover{}, err
	}
	defer owner.Unlock()
	waiting, err := r.awaitWholeLine(ctx, owner)
	if err != nil {
		return takeover{}, err
	}
	// This spreads the kills over the second between two renewals of the lease.
	wait.Sleep(ctx, time.Second*time.Duration(round)/time.Duration(r.Kills))

	killedAt := time.Now()
	owner.Kill()
	if _, err := r.submitAndAwaitPlaced(ctx, probeGang(fmt.Sprintf("after-%d", round))); err != nil {
		return takeover{}, err
	}
	kill := takeover{Killed: owner.Name, Waiting: waiting, Seconds: time.Since(killedAt).Seconds()}
	if err := owner.Start(); err != nil {
		return takeover{}, err
	}
	return kill, testenv.AwaitReady(ctx, owner)
}

// awaitWholeLine waits until the owner's metrics count all the waiting gangs, and returns that count.
func (r failoverRun) awaitWholeLine(ctx context.Context, owner *testenv.Process) (int, error) {
	return wait.ForValue(ctx, "the owner to count the whole line", func(ctx context.Context) (int, error) {
		metrics, err := owner.Scrape(ctx)
		if err != nil {
			return 0, err
		}
		waiting := int(metrics.Where("state", "queued").Sum("muster_queue_gangs"))
		if waiting < r.Waiting {
			return 0, fmt.Errorf("it counts %d", waiting)
		}
		return waiting, nil
	})
}

// checkLineIsServed shows that the last owner places the gangs that it inherited, and not only new ones.
func (r failoverRun) checkLineIsServed(ctx context.Context, holderID string) error {
	cancelHolder := func(ctx context.Context) error {
		return wait.For(ctx, "the holder's cancel", func(ctx context.Context) error { return r.client.Cancel(ctx, probeQueue, holderID) })
	}
	if _, err := r.awaitPlacedAfter(ctx, "", waiterPrefix, cancelHolder); err != nil {
		return fmt.Errorf("no waiting gang was placed after the holder was cancelled: %w", err)
	}
	printLine(r.progress, "cancelled the holder, and a waiting gang was placed")
	return nil
}

// submitAndAwaitPlaced returns the gang's id as soon as its placed event arrives.
func (r failoverRun) submitAndAwaitPlaced(ctx context.Context, gang failoverGang) (string, error) {
	id, err := r.awaitPlacedAfter(ctx, gang.queue, gang.name, func(ctx context.Context) error { return r.submit(ctx, gang) })
	if err != nil {
		return "", fmt.Errorf("gang %s was not placed: %w", gang.name, err)
	}
	return id, nil
}

// awaitPlacedAfter subscribes to a queue's placed events, calls trigger, and returns the id of the first
// gang to be placed whose name has the prefix. An empty queue means all queues.
func (r failoverRun) awaitPlacedAfter(ctx context.Context, queue, namePrefix string, trigger func(context.Context) error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, wait.Limit)
	defer cancel()
	placed, err := r.env.JS.Conn().SubscribeSync(events.Subject(queue, "", events.Placed))
	if err != nil {
		return "", err
	}
	defer func() { _ = placed.Unsubscribe() }() // This fails only if the connection is closed.
	if err := trigger(ctx); err != nil {
		return "", err
	}
	return nextGangWithPrefix(ctx, placed, namePrefix)
}

func nextGangWithPrefix(ctx context.Context, subscription *nats.Subscription, namePrefix string) (id string, err error) {
	for {
		msg, err := subscription.NextMsgWithContext(ctx)
		if err != nil {
			return "", err
		}
		event, err := events.Decode(msg.Data)
		if err != nil {
			return "", err
		}
		if strings.HasPrefix(event.Gang.Name, namePrefix) {
			return event.Subject, nil
		}
	}
}

// submit returns once the gang is accepted.
func (r failoverRun) submit(ctx context.Context, gang failoverGang) error {
	file := fmt.Appendf(nil, failoverGangFile, gang.name, gang.members, gang.gpus, gang.duration)
	answer, err := wait.ForValue(ctx, "the verdict on "+gang.name, func(ctx context.Context) (events.Event, error) {
		return r.client.Submit(ctx, gang.queue, events.Submission{ID: gang.name, File: file})
	})
	if err != nil {
		return err
	}
	if answer.Kind != events.Accepted {
		return fmt.Errorf("gang %s was rejected: %v", gang.name, answer.Verdict.Errors)
	}
	return nil
}

type failoverResult struct {
	TargetSeconds float64    `json:"targetSeconds"`
	Kills         []takeover `json:"kills"`
}

// takeover is the measurement of one kill.
type takeover struct {
	Killed string `json:"killed"`
	// Waiting is the owner's own count of the waiting gangs, just before it was killed.
	Waiting int `json:"waiting"`
	// Seconds is the time from the kill until the probe's placed event arrived.
	Seconds float64 `json:"seconds"`
}

func (t takeover) isLate() bool { return t.Seconds > failoverTarget.Seconds() }

func (r failoverResult) Print(w io.Writer) {
	printTable(w, func(table io.Writer) {
		printLine(table, "KILLED\tWAITING\tPLACED AFTER\tTARGET OF %s", failoverTarget)
		for _, kill := range r.Kills {
			printLine(table, "%s\t%d\t%.2f s\t%s", kill.Killed, kill.Waiting, kill.Seconds, metOrMissed(!kill.isLate()))
		}
	})
}

func (r failoverResult) Err() error {
	if slices.ContainsFunc(r.Kills, takeover.isLate) {
		return errors.New("placement did not always resume within " + failoverTarget.String())
	}
	return nil
}

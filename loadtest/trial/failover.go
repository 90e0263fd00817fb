package trial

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
	"github.com/muster-scheduler/muster/loadtest/rig"
)

const failoverTarget = 5 * time.Second

// One gang holds every GPU, and the line waits for them. A probe needs none.
const (
	failoverConfig = `clusters:
  - name: main
    simulated:
      nodes:
        - {name: gpu, count: 64, resources: {cpu: 64, memory: 512Gi, nvidia.com/gpu: 8}}
        - {name: cpu, count: 4, resources: {cpu: 64, memory: 512Gi}}
`
	gangFile = `name: %s
roles:
  - {name: worker, count: %d, image: none, command: ["true"], resources: {cpu: 1, memory: 1Gi, nvidia.com/gpu: %d},
     annotations: {muster.dev/simulated-duration: %s}}
`
	probeQueue = "probes"
)

// Failover kills a pool's owner while gangs wait, and times the next placement.
type Failover struct{ Waiting, Kills, Replicas int }

type failoverOutcome struct {
	TargetSeconds float64    `json:"targetSeconds"`
	Kills         []takeover `json:"kills"`
}

type takeover struct {
	Killed string `json:"killed"`
	// Waiting is by the owner's own count, just before it died.
	Waiting int     `json:"waiting"`
	Seconds float64 `json:"seconds"`
}

// Run does so on a new rig.
func (f Failover) Run(ctx context.Context, o rig.Options, progress io.Writer) (Outcome, error) {
	outcome := failoverOutcome{TargetSeconds: failoverTarget.Seconds(), Kills: []takeover{}}
	o.Config, o.Replicas, o.Gangs = failoverConfig, f.Replicas, f.Waiting
	err := rig.Run(ctx, o, func(ctx context.Context, r *rig.Rig) error {
		holder, err := place(ctx, r, "holder", 64, 8, "1000h")
		if err != nil {
			return err
		}
		if err := f.fillLine(ctx, r, progress); err != nil {
			return err
		}
		for i := range f.Kills {
			t, err := f.kill(ctx, r, i)
			if err != nil {
				return err
			}
			say(progress, "killed %s; placed again after %.2f s", t.Killed, t.Seconds)
			outcome.Kills = append(outcome.Kills, t)
		}
		if f.Waiting == 0 {
			return nil
		}
		return release(ctx, r, holder, progress)
	})
	return outcome, err
}

// release shows that the last owner serves the line that it inherited, and not only new gangs.
func release(ctx context.Context, r *rig.Rig, holder string, progress io.Writer) error {
	c, err := client.New(r.JS.Conn())
	if err != nil {
		return err
	}
	if _, err := awaitPlaced(ctx, r, "", "waiter-", func(ctx context.Context) error {
		return rig.Await(ctx, "the holder's cancel", func(ctx context.Context) error { return c.Cancel(ctx, probeQueue, holder) })
	}); err != nil {
		return fmt.Errorf("no waiting gang was placed after the holder was cancelled: %w", err)
	}
	say(progress, "cancelled the holder, and a waiting gang was placed")
	return nil
}

func (f Failover) fillLine(ctx context.Context, r *rig.Rig, progress io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(64)
	for i := 0; i < f.Waiting && ctx.Err() == nil; i++ {
		group.Go(func() error {
			return submit(ctx, r, fmt.Sprintf("team-%d", i%8), fmt.Sprintf("waiter-%d", i), 1<<(i%5), 1<<(i/5%4), "1h")
		})
		if (i+1)%1000 == 0 {
			say(progress, "submitted %d of %d", i+1, f.Waiting)
		}
	}
	return group.Wait()
}

func (f Failover) kill(ctx context.Context, r *rig.Rig, i int) (t takeover, _ error) {
	// This shows that the owner has caught up with the line, and that a probe can start.
	if _, err := place(ctx, r, fmt.Sprintf("before-%d", i), 2, 0, "0s"); err != nil {
		return t, err
	}
	owner, err := r.LockOwner(ctx, "place", "default")
	if err != nil {
		return t, err
	}
	defer owner.Unlock()
	if err := rig.Await(ctx, "the owner to count the whole line", func(ctx context.Context) error {
		metrics, err := owner.Metrics(ctx)
		t.Waiting = int(metrics.Where("state", "queued").Sum("muster_queue_gangs"))
		if err == nil && t.Waiting < f.Waiting {
			err = fmt.Errorf("it counts %d", t.Waiting)
		}
		return err
	}); err != nil {
		return t, err
	}
	// The kills fall all over the time between two renewals of the lease.
	rig.Sleep(ctx, time.Second*time.Duration(i)/time.Duration(f.Kills))

	killed := time.Now()
	owner.Kill()
	if _, err := place(ctx, r, fmt.Sprintf("after-%d", i), 2, 0, "0s"); err != nil {
		return t, err
	}
	t.Killed, t.Seconds = owner.Name, time.Since(killed).Seconds()
	if err := owner.Start(); err != nil {
		return t, err
	}
	return t, rig.AwaitReady(ctx, owner)
}

// place submits a gang, and returns its id when its placed event is heard.
func place(ctx context.Context, r *rig.Rig, name string, members, gpus int, duration string) (string, error) {
	id, err := awaitPlaced(ctx, r, probeQueue, name, func(ctx context.Context) error {
		return submit(ctx, r, probeQueue, name, members, gpus, duration)
	})
	if err != nil {
		return "", fmt.Errorf("gang %s was not placed: %w", name, err)
	}
	return id, nil
}

// awaitPlaced calls cause, and returns the id of the first gang to be placed whose name has the prefix.
func awaitPlaced(ctx context.Context, r *rig.Rig, queue, prefix string, cause func(context.Context) error) (string, error) {
	ctx, cancel := context.WithTimeout(ctx, rig.Patience)
	defer cancel()
	placed, err := r.JS.Conn().SubscribeSync(events.Subject(queue, "", events.Placed))
	if err != nil {
		return "", err
	}
	defer func() { _ = placed.Unsubscribe() }() // fails only if the connection is closed
	for err = cause(ctx); err == nil; {
		var msg *nats.Msg
		msg, err = placed.NextMsgWithContext(ctx)
		if err == nil {
			if e, err := events.Decode(msg.Data); err != nil || strings.HasPrefix(e.Gang.Name, prefix) {
				return e.Subject, err
			}
		}
	}
	return "", err
}

// submit returns once the gang is accepted.
func submit(ctx context.Context, r *rig.Rig, queue, name string, members, gpus int, duration string) error {
	c, err := client.New(r.JS.Conn())
	if err != nil {
		return err
	}
	var e events.Event
	err = rig.Await(ctx, "the verdict on "+name, func(ctx context.Context) (err error) {
		e, err = c.Submit(ctx, queue, events.Submission{ID: name, File: fmt.Appendf(nil, gangFile, name, members, gpus, duration)})
		return err
	})
	if err == nil && e.Kind != events.Accepted {
		err = fmt.Errorf("gang %s was rejected: %v", name, e.Verdict.Errors)
	}
	return err
}

func (t takeover) late() bool { return t.Seconds > failoverTarget.Seconds() }

func (o failoverOutcome) Print(w io.Writer) {
	table(w, func(w io.Writer) {
		say(w, "KILLED\tWAITING\tPLACED AFTER\tTARGET OF %s", failoverTarget)
		for _, t := range o.Kills {
			say(w, "%s\t%d\t%.2f s\t%s", t.Killed, t.Waiting, t.Seconds, verdict(!t.late()))
		}
	})
}

func (o failoverOutcome) Err() error {
	if slices.ContainsFunc(o.Kills, takeover.late) {
		return errors.New("placement did not always resume within " + failoverTarget.String())
	}
	return nil
}

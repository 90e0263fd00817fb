package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/faults"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// Long gangs run for one to two times this, which spans any fault and the takeover after it.
const long = 20 * time.Second

// Faults spreads faults over a load, lets it drain, and audits it.
type Faults struct {
	Seed                  uint64
	Gangs, Faults         int
	Kinds                 []string
	Replicas, Outstanding int
	Rate                  float64
}

type faultsOutcome struct {
	Seed   uint64         `json:"seed"`
	Faults int            `json:"faults"`
	ByKind map[string]int `json:"faultsByKind"`
	Audit
	required []string
}

// Run does so on a new rig.
func (f Faults) Run(ctx context.Context, o rig.Options, progress io.Writer) (found Outcome, _ error) {
	setup, err := load.ReadSetup([]byte(load.Config))
	if err != nil {
		return nil, err
	}
	o.Config, o.Replicas, o.Gangs = load.Config, f.Replicas, max(f.Gangs, 200*f.Faults)
	err = rig.Run(ctx, o, func(ctx context.Context, r *rig.Rig) error {
		ended, err := countEnded(r.JS.Conn())
		if err != nil {
			return err
		}
		injector := &faults.Injector{Rig: r, Nodes: setup.Nodes, Log: progress}
		injecting, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		var injected error
		healed := make(chan struct{})
		go func() {
			defer close(healed)
			injected = f.inject(injecting, injector, ended)
		}()
		h, loaded := runLoad(ctx, r, load.Options{
			Seed: f.Seed, Rate: f.Rate, Outstanding: f.Outstanding, Long: long, Stop: healed, Ledger: r.Ledger(), Progress: progress,
		})
		giveUp(errors.New("the load stopped before the faults were over"))
		<-healed
		if h == nil {
			return loaded
		}
		h.Faults, h.Losses = injector.Faults, injector.Losses
		outcome := faultsOutcome{Seed: f.Seed, Faults: len(h.Faults), ByKind: map[string]int{}, required: f.Required()}
		for _, fault := range h.Faults {
			outcome.ByKind[fault.Kind]++
		}
		outcome.Audit, err = audit(ctx, r, o.Dir, h)
		if err == nil {
			found = outcome
		}
		return cmp.Or(loaded, injected, err)
	})
	return found, err
}

// Required names what the checks are sure to see in a run of this size, and so must.
func (f Faults) Required() (things []string) {
	if f.Gangs >= 500 {
		things = append(things, "placements across clusters", "members that were real processes", "bookings that filled a node",
			"invalid files", "duplicates", "split gangs", "members that were stopped", "restarts", "failures that must stop a gang")
	}
	if f.Gangs >= 500 && f.Rate == 0 && f.Outstanding >= 100 { // a lighter load may never run out of room
		things = append(things, "preemptions", "preemptions whose classes were compared", "claims")
	}
	if kinds := faults.Kinds(); f.Gangs >= 500 && f.Faults >= len(kinds) && slices.Equal(f.Kinds, kinds) {
		things = append(things, "node losses", "simulated members that spanned a whole fault", "real processes that spanned a whole fault")
	}
	return things
}

// inject paces faults by the gangs that end, not by the clock, so that each meets a
// working system on any machine. It returns once all is well again and enough gangs have ended.
func (f Faults) inject(ctx context.Context, injector *faults.Injector, ended *endings) error {
	if err := injector.Run(ctx, faults.Plan(f.Seed, f.Faults, f.Kinds), func(ctx context.Context, i int) error {
		return ended.await(ctx, (i+1)*f.Gangs/(f.Faults+1))
	}); err != nil {
		return err
	}
	if err := rig.AwaitReady(ctx, injector.Rig.Processes()...); err != nil {
		return err
	}
	return ended.await(ctx, f.Gangs)
}

// endings counts the gangs whose final events were heard. It misses some while NATS is away.
type endings struct {
	mu    sync.Mutex
	heard map[string]bool
}

func countEnded(nc *nats.Conn) (*endings, error) {
	e := &endings{heard: map[string]bool{}}
	for _, kind := range []events.Kind{events.Succeeded, events.Failed, events.Cancelled} {
		if _, err := nc.Subscribe(events.Subject("", "", kind), func(msg *nats.Msg) {
			e.mu.Lock()
			defer e.mu.Unlock()
			e.heard[msg.Subject] = true
		}); err != nil {
			return nil, err
		}
	}
	return e, nil
}

func (e *endings) count() int {
	e.mu.Lock()
	defer e.mu.Unlock()
	return len(e.heard)
}

// await fails if gangs stop ending before n have.
func (e *endings) await(ctx context.Context, n int) error {
	for count, since := e.count(), time.Now(); count < n; {
		if !rig.Sleep(ctx, 50*time.Millisecond) {
			return context.Cause(ctx)
		}
		if now := e.count(); now > count {
			count, since = now, time.Now()
		} else if time.Since(since) > rig.Patience {
			return fmt.Errorf("no gang has ended for %s, after %d did", rig.Patience, count)
		}
	}
	return nil
}

func (o faultsOutcome) Err() error { return errors.Join(o.Audit.Err(), o.Check.Require(o.required...)) }

func (o faultsOutcome) Print(w io.Writer) {
	say(w, "Seed %d: %d gangs through %d faults\n", o.Seed, o.Load.Gangs, o.Faults)
	table(w, func(w io.Writer) {
		for _, kind := range slices.Sorted(maps.Keys(o.ByKind)) {
			say(w, "%s\t%d", kind, o.ByKind[kind])
		}
	})
	o.Audit.Print(w)
}

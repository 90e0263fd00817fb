package slurm

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/runtime/service"
	"github.com/muster-scheduler/muster/internal/runtime/telemetry"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/installation"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/lease"
	nodestore "github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// Run serves until ctx ends.
func Run(ctx context.Context, env *service.Env, nodeStore *nodestore.Store, control *kv.Bucket) {
	var loops []service.Loop
	for _, pool := range env.Config.Pools {
		if pool.Slurm != nil {
			loops = append(loops, env.Own(pool.Name, func(ctx context.Context) error { return own(ctx, env, nodeStore, control, pool) }))
		}
	}
	env.Keep(ctx, loops...)
}

// owner is one term of owning a pool. One goroutine has all of it but the inbox and the
// waits, so that a Slurm that hangs holds up neither messages nor questions.
type owner struct {
	*service.Env
	nodeStore *nodestore.Store
	control   *kv.Bucket
	pool      string
	settings  *config.Slurm
	slurm     *rest.Client
	fence     *lease.Fence
	inbox     inbox
	census    *telemetry.Census
	waits     sync.Map // gang id -> gang.Wait

	// prefix begins the name of each job of this installation and pool.
	prefix string
	gangs  map[string]*entry
	jobs   map[int64]*job
	nodes  nodes

	// updates counts the jobs whose excluded nodes have been replaced in this poll.
	polls, updates int
	// listed is when every job was last listed. It is zero if one may exist that is not in jobs.
	listed time.Time
	// trouble is why Slurm did not answer the last call. None is made until the next poll.
	trouble error
	warned  bool
}

// entry is a live gang.
type entry struct {
	gang.Record
	// heldBack is why Slurm would not take its job just now, until retryAt, or until its
	// excluded nodes no longer have the digest retryWith.
	heldBack  gang.Wait
	retryAt   time.Time
	retryWith string
}

// inbox is what has changed since the owner last looked.
type inbox struct {
	mu    sync.Mutex
	gangs map[gang.Ref]bool
	nodes []nodestore.Change
	wake  chan struct{}
}

func (i *inbox) put(add func()) {
	i.mu.Lock()
	defer i.mu.Unlock()
	add()
	i.nudge()
}

// nudge asks for another pass.
func (i *inbox) nudge() {
	select {
	case i.wake <- struct{}{}:
	default:
	}
}

func (i *inbox) take() (gangs map[gang.Ref]bool, nodes []nodestore.Change) {
	i.mu.Lock()
	defer i.mu.Unlock()
	gangs, nodes, i.gangs, i.nodes = i.gangs, i.nodes, map[gang.Ref]bool{}, nil
	return gangs, nodes
}

// own may acknowledge a message before it has acted, since a successor loads everything.
func own(ctx context.Context, env *service.Env, nodeStore *nodestore.Store, control *kv.Bucket, pool config.Pool) error {
	ctx, resign := context.WithCancelCause(ctx)
	o := &owner{
		Env: env, nodeStore: nodeStore, control: control, pool: pool.Name, settings: pool.Slurm, slurm: rest.New(pool.Slurm.URL, pool.Slurm.User, pool.Slurm.TokenFile),
		inbox: inbox{gangs: map[gang.Ref]bool{}, wake: make(chan struct{}, 1)}, gangs: map[string]*entry{}, jobs: map[int64]*job{},
		census: env.Telemetry.Census(ctx, pool.Name),
	}
	var others sync.WaitGroup
	defer others.Wait()
	resign(env.Bus.Consume(ctx, bus.Consumer{
		Name: env.Name + "-" + o.pool, Stream: events.Stream, Ephemeral: true, Handle: o.gangChanged,
		Subjects: bus.GangEvents(events.Waiting, events.Queued, events.Bound, events.Members, events.Joining, events.Preempting,
			events.Stopping, events.Requeued, events.Succeeded, events.Failed, events.Cancelled),
		Started: func(ctx context.Context) error {
			others.Go(func() {
				resign(o.run(ctx))
				o.leave(ctx)
			})
			others.Go(func() {
				// The consumer is named as place's would be, since a work queue allows one for a subject.
				env.Keep(ctx, service.Answer(env, query.PoolWhy, o.pool, o.why), env.Consume(bus.Consumer{
					Name: "place-" + o.pool, Stream: bus.Work, Subjects: []string{nodestore.Changes.Subject(o.pool)}, Handle: o.nodesChanged,
				}))
			})
			return nil
		},
	}))
	return context.Cause(ctx)
}

func (o *owner) gangChanged(_ context.Context, m bus.Message) error {
	e, err := service.ReadEvent(m)
	if err == nil && e.Pool == o.pool {
		o.inbox.put(func() { o.inbox.gangs[e.Ref] = true })
	}
	return err
}

func (o *owner) nodesChanged(_ context.Context, m bus.Message) error {
	change, err := nodestore.Changes.Decode(m)
	if err == nil {
		o.inbox.put(func() { o.inbox.nodes = append(o.inbox.nodes, change) })
	}
	return err
}

func (o *owner) why(_ context.Context, _, id string) (gang.Wait, error) {
	stored, _ := o.waits.Load(id)
	wait, _ := stored.(gang.Wait)
	return wait, nil
}

// run returns on any error but Slurm's, and the next term begins afresh.
func (o *owner) run(ctx context.Context) error {
	err := o.load(ctx)
	tick := time.NewTicker(o.settings.PollInterval)
	defer tick.Stop()
	for due := true; err == nil; {
		if due {
			o.poll(ctx)
		}
		err = errors.Join(o.catchUp(ctx), ctx.Err())
		if err == nil {
			err = o.reconcile(ctx)
		}
		// What can wait comes after the grants.
		if due && err == nil {
			err = o.browse(ctx)
		}
		select {
		case <-tick.C: // a poll goes before a backlog
			due = true
			continue
		default:
		}
		select {
		case <-ctx.Done():
			err = ctx.Err()
		case <-tick.C:
			due = true
		case <-o.inbox.wake:
			due = false
		}
	}
	return err
}

func (o *owner) load(ctx context.Context) error {
	id, err := installation.ID(ctx, o.control)
	if err != nil {
		return err
	}
	o.prefix = namePrefix(id, o.pool)
	o.fence, err = o.Leases.Fence(ctx, o.pool, new(lease.Epoch))
	if err != nil {
		return err
	}
	if err := o.Gangs.Follow(func(r *gang.Record) bool { return r.Pool == o.pool }).Sweep(ctx, func(r *gang.Record) error {
		if r.Pool == o.pool { // read again by Settle, since the last owner may have died with events unpublished
			o.inbox.put(func() { o.inbox.gangs[r.Ref()] = true })
		}
		return nil
	}); err != nil {
		return err
	}
	return errors.Join(o.loadNodes(ctx), o.catchUp(ctx))
}

func (o *owner) catchUp(ctx context.Context) error {
	gangs, nodes := o.inbox.take()
	for ref := range gangs {
		if err := o.apply(ctx, ref, gang.NoChange{}); err != nil {
			return err
		}
	}
	return o.readNodes(ctx, nodes)
}

// apply gives a gang an input, and takes in its record.
func (o *owner) apply(ctx context.Context, ref gang.Ref, in gang.Input) error {
	r, err := o.Gangs.Apply(ctx, ref, in)
	if err == nil && r.State == "" && o.gangs[ref.ID] != nil {
		r, err = o.Gangs.Get(ctx, ref)
		if errors.Is(err, kv.ErrNotFound) {
			err = nil
		}
	}
	switch g := o.gangs[ref.ID]; {
	case err != nil:
		return err
	case r.State == "" || r.State.Final():
		delete(o.gangs, ref.ID)
		if g != nil {
			o.keepForSuccessor(&r)
		}
	case g == nil:
		o.gangs[ref.ID] = &entry{Record: r}
	default:
		o.keepForNextPods(&g.Record, &r)
		g.Record = r
	}
	o.census.Set(ref.ID, &r)
	if !r.InLine() && len(r.Joiners()) == 0 {
		o.waits.Delete(ref.ID)
	}
	return nil
}

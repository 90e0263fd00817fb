package gateway

import (
	"cmp"
	"context"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
)

// indexIdle is when an index that nobody asks is dropped. It must be shorter than
// [kv.Retention], or a gang could end and expire unseen.
const indexIdle = time.Hour

// keeper has this replica's index. Each question brings it up to date first, so an
// answer is never stale, costs only what has changed, and nothing is spent between questions.
type keeper struct {
	gangs *gangs.Store
	nodes *nodes.Store

	// turn is a lock that a question can stop waiting for.
	turn  *semaphore.Weighted
	index *index
	used  time.Time
}

// index is a summary of every gang and node.
type index struct {
	gangCursor gangs.Cursor
	nodeCursor nodes.Cursor
	// forgotten is the store's when the index was begun.
	forgotten gangs.Forgotten
	byID      map[string]*row
	// rows are in the order of their ids, unless unsorted is set.
	rows     []*row
	unsorted bool
	live     map[*row]bool
	seats    map[site][]seat

	nodes     map[string][]node // by cluster, in the order of their keys
	occupants map[string]*[nodes.Shards]nodes.Occupants
}

type site struct{ cluster, node string }

type node struct {
	model.Node
	// key puts a-2 before a-10, and keeps a page's place as other nodes come and go.
	key string
}

type seat struct {
	gang     *row
	requests model.Resources
}

type row struct {
	query.Gang
	lastEvent int
	jobSets   []string
	// text is what a search looks in.
	text      string
	holdsRoom bool
	held      model.Resources
	sites     []site
}

// withGangs calls read, which has the index to itself, once it has every gang's last change.
func (k *keeper) withGangs(ctx context.Context, read func(*index)) error {
	return k.with(ctx, read, false)
}

// withNodes is withGangs for a reader of nodes too.
func (k *keeper) withNodes(ctx context.Context, read func(*index)) error {
	return k.with(ctx, read, true)
}

func (k *keeper) with(ctx context.Context, read func(*index), withNodes bool) error {
	if err := k.turn.Acquire(ctx, 1); err != nil {
		return passing(err)
	}
	defer k.turn.Release(1)
	forgotten, err := k.gangs.Forgotten(ctx)
	if err != nil {
		return passing(err)
	}
	k.used = time.Now()
	// Nothing says which gangs have given way, and the index may never have seen them end.
	if k.index == nil || k.index.forgotten.Changes != forgotten.Changes {
		k.index = &index{
			forgotten: forgotten,
			byID:      map[string]*row{}, live: map[*row]bool{}, seats: map[site][]seat{},
			nodes: map[string][]node{}, occupants: map[string]*[nodes.Shards]nodes.Occupants{},
		}
	}
	x := k.index
	err = k.gangs.ChangedSince(ctx, &x.gangCursor, x.setGang)
	if err == nil && withNodes {
		err = k.nodes.ChangedSince(ctx, &x.nodeCursor, x.setNodes, x.setOccupants)
	}
	if err != nil {
		return passing(err)
	}
	if x.unsorted {
		slices.SortFunc(x.rows, func(a, b *row) int { return cmp.Compare(a.ID, b.ID) })
		x.unsorted = false
	}
	read(x)
	return nil
}

// tidy drops the gangs that the store has forgotten, or the whole index if it is idle.
func (k *keeper) tidy(ctx context.Context) error {
	if err := k.turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer k.turn.Release(1)
	if k.index == nil || time.Since(k.used) > indexIdle {
		k.index = nil
		return nil
	}
	oldest := time.Now().Add(-kv.Retention)
	k.index.rows = slices.DeleteFunc(k.index.rows, func(g *row) bool {
		expired := g.FinishedAt != nil && g.FinishedAt.Before(oldest)
		if expired {
			delete(k.index.byID, g.ID)
		}
		return expired
	})
	return nil
}

var digits = regexp.MustCompile(`[0-9]+`)

func (x *index) setNodes(cluster string, i nodes.Inventory) {
	nodes := make([]node, len(i.Nodes))
	for at, n := range i.Nodes {
		sized := digits.ReplaceAllStringFunc(n.Name, func(number string) string { return fmt.Sprintf("%03d%s", len(number), number) })
		nodes[at] = node{n, cluster + "/" + sized}
	}
	slices.SortFunc(nodes, func(a, b node) int { return cmp.Compare(a.key, b.key) })
	x.nodes[cluster] = nodes
}

func (x *index) setOccupants(cluster string, shard int, o nodes.Occupants) {
	if x.occupants[cluster] == nil {
		x.occupants[cluster] = new([nodes.Shards]nodes.Occupants)
	}
	x.occupants[cluster][shard] = o
}

func (x *index) setGang(r gang.Record) {
	g := x.byID[r.ID]
	if g == nil {
		g = new(row)
		x.unsorted = x.unsorted || len(x.rows) > 0 && r.ID < x.rows[len(x.rows)-1].ID
		x.byID[r.ID], x.rows = g, append(x.rows, g)
	} else if r.LastEvent < g.lastEvent {
		return
	}
	for _, at := range g.sites {
		x.seats[at] = slices.DeleteFunc(x.seats[at], func(s seat) bool { return s.gang == g })
		if len(x.seats[at]) == 0 {
			delete(x.seats, at)
		}
	}
	*g = row{Gang: describe(&r), lastEvent: r.LastEvent, jobSets: []string{r.JobSet}, holdsRoom: r.HoldsRoom()}
	for i := range r.Roles {
		if jobSet := r.Roles[i].JobSet; jobSet != g.jobSets[len(g.jobSets)-1] {
			g.jobSets = append(g.jobSets, jobSet)
		}
	}
	words := append([]string{r.ID, r.Queue + "/" + r.Name}, g.jobSets...)
	for key, value := range r.Labels {
		words = append(words, key+"="+value)
	}
	g.text = strings.ToLower(strings.Join(words, " "))
	x.live[g] = true
	if r.State.Final() {
		delete(x.live, g)
	} else if g.holdsRoom {
		x.book(g, &r)
	}
}

func (x *index) book(g *row, r *gang.Record) {
	g.held = model.Resources{}
	for _, rank := range r.BookedRanks() {
		m := &r.Members[rank]
		at, requests := site{m.Cluster, m.Node}, r.Roles[m.Role].Needs.Requests
		if seats := x.seats[at]; len(seats) == 0 || seats[len(seats)-1].gang != g {
			g.sites = append(g.sites, at)
		}
		x.seats[at] = append(x.seats[at], seat{g, requests})
		g.held.Add(requests, 1)
		g.held[pods]++
	}
}

// addAllocated adds what is booked on a node, other schedulers' Pods included.
func (x *index) addAllocated(total model.Resources, at site) {
	for _, s := range x.seats[at] {
		total.Add(s.requests, 1)
		total[pods]++
	}
	if shards := x.occupants[at.cluster]; shards != nil {
		for _, o := range shards[nodes.ShardOf(at.node)][at.node] {
			total.Add(o.Requests, 1)
		}
	}
}

// waiting counts a queue's gangs that were tried and found no room, and for which room can come.
func (x *index) waiting(queue string) (n int) {
	for g := range x.live {
		if g.in(queue) && g.State == events.StateQueued && g.Reason != "" && g.Reason != events.ReasonBackoff && !g.Reason.Lasting() {
			n++
		}
	}
	return n
}

func (g *row) in(queue string) bool { return queue == gangs.AnyQueue || queue == g.Queue }

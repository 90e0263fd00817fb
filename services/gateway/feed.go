package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/wire"
)

const (
	// Each event of a page is one read of the stream.
	pageEvents = 256
	maxWatches = 32
)

var (
	errNoQueue   = errors.New("a watch through the gateway needs a queue")
	eventSubject = regexp.MustCompile(`^muster\.events\.([\w-]+)(\.([\w-]{1,63}|\*)){2}$`)
)

// events reads the stream for a tenant. A consumer of its own would let it
// choose where the server delivers, and use up the stream's consumers.
func (g gateway) events(ctx context.Context, queue string, request wire.Request) (wire.Page, error) {
	if len(request.Subjects) > wire.MaxSubjects {
		return wire.Page{}, fmt.Errorf("a watch may have at most %d subjects", wire.MaxSubjects)
	}
	for _, subject := range request.Subjects {
		if match := eventSubject.FindStringSubmatch(subject); match == nil || match[1] != queue {
			return wire.Page{}, fmt.Errorf("%.200q is not a subject of the events of queue %s", subject, queue)
		}
	}
	p, err := g.merge(ctx, request)
	return p, passing(err)
}

// merge stops at the stream's end as it was at first, or an event that came on
// a subject already read could be overtaken.
func (g gateway) merge(ctx context.Context, request wire.Request) (p wire.Page, err error) {
	last, err := g.Bus.LastSeq(ctx, events.Stream)
	p.Next = request.After
	if err != nil || last <= request.After {
		return p, err
	}
	heads := map[string]bus.Message{}
	for unread, size := request.Subjects, 0; len(p.Items) < pageEvents; {
		for _, subject := range unread {
			heads[subject], _, err = g.Bus.Next(ctx, events.Stream, subject, p.Next)
			if err != nil {
				return p, err
			} else if seq := heads[subject].Seq; seq == 0 || seq > last {
				delete(heads, subject)
			}
		}
		if len(heads) == 0 {
			p.Next = last
			break
		}
		first := slices.MinFunc(slices.Collect(maps.Keys(heads)), func(a, b string) int { return cmp.Compare(heads[a].Seq, heads[b].Seq) })
		m := heads[first]
		size += len(m.Body)
		if size > query.PageBytes && len(p.Items) > 0 {
			break
		}
		p.Next, unread = m.Seq, []string{first}
		if json.Valid(m.Body) {
			p.Items = append(p.Items, wire.Item{Seq: m.Seq, Event: m.Body})
		}
	}
	return p, nil
}

func (g gateway) position(ctx context.Context, queue string, request wire.PositionRequest) (start uint64, err error) {
	if !request.Replay {
		start, err = g.Bus.LastSeq(ctx, events.Stream)
		if err != nil {
			return 0, passing(err)
		}
	}
	switch {
	case request.Durable == "":
		return start, nil
	case queue == gangs.AnyQueue:
		return 0, errNoQueue
	case !events.ValidName(request.Durable) || !events.ValidName(request.Filter):
		return 0, errors.New("the durable watch's name or digest is not valid; " + events.NameRule)
	}
	var refused error
	watches, err := UpdateWatches(ctx, g.watches, queue, func(watches Watches) bool {
		w, known := watches[request.Durable]
		refused = nil
		switch {
		case known && w.Filter != request.Filter:
			refused = fmt.Errorf("the durable watch %s has another filter; use that filter, or another name", request.Durable)
		case !known && len(watches) >= maxWatches:
			refused = fmt.Errorf("queue %s has the limit of %d durable watches (%s); use one of those, or wait until one has been unused for %d days",
				queue, maxWatches, strings.Join(slices.Sorted(maps.Keys(watches)), ", "), watchRetention/(24*time.Hour))
		case !known:
			w.Handled = start
		}
		watches[request.Durable] = Watch{Filter: request.Filter, Handled: max(w.Handled, request.Handled), Used: time.Now()}
		return refused == nil
	})
	return watches[request.Durable].Handled, cmp.Or(passing(err), refused)
}

// passing marks a fault of NATS, after which a client may ask again.
func passing(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%w: %w", query.ErrUnavailable, err)
}

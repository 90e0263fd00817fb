package gateway

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/wire"
)

// maxEventsPerPage bounds the work of one question, since each event costs one read of the stream.
const maxEventsPerPage = 256

// eventSubject matches muster.events.<queue>.<gang>.<kind>, where the last two may be *. Its first group is the queue.
var eventSubject = regexp.MustCompile(`^muster\.events\.([\w-]+)(\.([\w-]{1,63}|\*)){2}$`)

// readEvents reads a page of the events stream for a tenant. A tenant may not have a consumer of its own,
// because it could then choose where the server delivers messages, and use up the stream's consumers.
func (g gateway) readEvents(ctx context.Context, queue string, request wire.Request) (wire.Page, error) {
	if err := checkEventSubjects(queue, request.Subjects); err != nil {
		return wire.Page{}, err
	}
	lastSeq, err := g.Bus.LastSeq(ctx, events.Stream)
	if err != nil {
		return wire.Page{}, unavailable(err)
	}
	if lastSeq <= request.After {
		return wire.Page{Next: request.After}, nil
	}
	merger := eventMerger{bus: g.Bus, lastSeq: lastSeq, next: map[string]bus.Message{}}
	page, err := merger.readPage(ctx, request)
	if err != nil {
		return wire.Page{}, unavailable(err)
	}
	return page, nil
}

func checkEventSubjects(queue string, subjects []string) error {
	if len(subjects) > wire.MaxSubjects {
		return fmt.Errorf("a watch may have at most %d subjects", wire.MaxSubjects)
	}
	for _, subject := range subjects {
		match := eventSubject.FindStringSubmatch(subject)
		if match == nil || match[1] != queue {
			return fmt.Errorf("%.200q is not a subject of the events of queue %s", subject, queue)
		}
	}
	return nil
}

// eventMerger reads the events of several subjects in the order of the stream.
type eventMerger struct {
	bus *bus.Bus
	// lastSeq is where the stream ended when reading began. Later events are left for the next page,
	// or an event could be missed. For example, subject A is found empty, A then gets event 11 and
	// subject B event 12, and reading B would move the client past 11.
	lastSeq uint64
	// next holds each subject's first event that is not in the page yet. A subject with none left has no entry.
	next map[string]bus.Message
}

func (m *eventMerger) readPage(ctx context.Context, request wire.Request) (wire.Page, error) {
	page := wire.Page{Next: request.After}
	pageBytes := 0
	subjectsToRead := request.Subjects
	for len(page.Items) < maxEventsPerPage {
		if err := m.readNext(ctx, subjectsToRead, page.Next); err != nil {
			return wire.Page{}, err
		}
		if len(m.next) == 0 {
			page.Next = m.lastSeq
			break
		}
		subject := m.earliestSubject()
		event := m.next[subject]
		pageBytes += len(event.Body)
		if pageBytes > query.PageBytes && len(page.Items) > 0 {
			break
		}
		page.Next = event.Seq
		if json.Valid(event.Body) {
			page.Items = append(page.Items, wire.Item{Seq: event.Seq, Event: event.Body})
		}
		subjectsToRead = []string{subject}
	}
	return page, nil
}

// readNext finds, for each of the subjects, the first event after a sequence.
func (m *eventMerger) readNext(ctx context.Context, subjects []string, after uint64) error {
	for _, subject := range subjects {
		event, found, err := m.bus.Next(ctx, events.Stream, subject, after)
		if err != nil {
			return err
		}
		if found && event.Seq <= m.lastSeq {
			m.next[subject] = event
		} else {
			delete(m.next, subject)
		}
	}
	return nil
}

// earliestSubject returns the subject whose next event comes first in the stream.
func (m *eventMerger) earliestSubject() string {
	subjects := slices.Collect(maps.Keys(m.next))
	return slices.MinFunc(subjects, func(a, b string) int { return cmp.Compare(m.next[a].Seq, m.next[b].Seq) })
}

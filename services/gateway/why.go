package gateway

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// explainTimeout is how long a pool's owner has to say why a gang waits.
const explainTimeout = 5 * time.Second

// explainGang says what a gang waits for, in any state.
func (g gateway) explainGang(ctx context.Context, queue string, request query.GangRequest) (query.Explanation, error) {
	record, err := g.findGang(ctx, queue, request)
	if err != nil {
		return query.Explanation{}, err
	}
	explanation := explainFromRecord(&record)
	waitsForRoom := record.InLine() || len(record.Joiners()) > 0
	if !waitsForRoom {
		return explanation, nil
	}

	// The record is written only when the reason changes, so the current numbers come from the pool's owner.
	ctx, cancel := context.WithTimeout(ctx, explainTimeout)
	defer cancel()
	wait, err := query.PoolWhy.Ask(ctx, g.conn(), record.Pool, record.ID, ownerStartWait)
	switch {
	case err != nil:
		explanation.Message += "; no place or slurm service is answering for pool " + record.Pool
	case wait.Reason != "":
		explanation = explainFromOwner(&record, wait)
	}
	return explanation, nil
}

// explainFromOwner uses the answer of the pool's owner, which is about the gang or, once that has started, its joiners.
func explainFromOwner(record *gang.Record, wait gang.Wait) query.Explanation {
	message := wait.Message
	if record.HoldsRoom() {
		message = fmt.Sprintf("it has started, and %d of its %d Pods have yet to join. %s", len(record.Adoption.Pending), record.Size, message)
	}
	return query.Explanation{
		ID:             record.ID,
		State:          record.State,
		Reason:         wait.Reason,
		Message:        message,
		Position:       wait.Position,
		EstimatedStart: nilIfZero(wait.EstimatedStart),
		BlockedBy:      append([]events.GangRef{}, wait.BlockedBy...),
		AwaitsPods:     record.State == events.StateRunning,
	}
}

func explainFromRecord(record *gang.Record) query.Explanation {
	return query.Explanation{
		ID:         record.ID,
		State:      record.State,
		Reason:     record.Reason,
		Message:    describeState(record),
		BlockedBy:  []events.GangRef{},
		AwaitsPods: record.State == events.StateRunning && (joinerFailedToStart(record) || awaitsNewPods(record)),
	}
}

func joinerFailedToStart(record *gang.Record) bool {
	return record.JoinWait.Reason == events.ReasonStartFailed
}

// awaitsNewPods reports whether a running gang waits for its workload to make more Pods.
// Only an adopted gang's deadline means that. A submitted gang's deadline is the end of its time limit.
func awaitsNewPods(record *gang.Record) bool {
	return record.FillsGaps() && !record.Deadline.IsZero()
}

// describeState says in a sentence what the gang is doing or waiting for.
func describeState(record *gang.Record) string {
	switch record.State {
	case events.StateWaiting:
		return fmt.Sprintf("%s; it fails at %s unless it is complete by then", record.Message, record.Deadline.Format(time.RFC3339))
	case events.StateQueued:
		return cmp.Or(record.Message, "in line, and not yet tried")
	case events.StatePlaced:
		return describePlaced(record)
	case events.StateBinding:
		return describeBinding(record)
	case events.StateRunning:
		return describeRunning(record)
	case events.StateStopping:
		alive := countMembers(record, func(m gang.Member) bool { return !m.State.Ended() })
		return fmt.Sprintf("%s; %d of %d members are not yet seen to be gone", record.Message, alive, len(record.Members))
	default:
		return cmp.Or(record.Message, "not waiting: it has "+string(record.State))
	}
}

func describePlaced(record *gang.Record) string {
	if record.Message != "" {
		return "has its nodes, and waits because " + record.Message
	}
	return "has its nodes, and waits for bind to prepare its members on " + clustersNotIn(record, record.Prepared)
}

func describeBinding(record *gang.Record) string {
	if unbound := clustersNotIn(record, record.Bound); unbound != "" {
		return "waits for bind to start its members on " + unbound
	}
	started := countMembers(record, func(m gang.Member) bool { return m.Started })
	return fmt.Sprintf("%d of %d members are seen to have started%s", started, len(record.Members), lateMembersClause(record))
}

func describeRunning(record *gang.Record) string {
	if joinerFailedToStart(record) {
		return "it has started, but " + record.JoinWait.Message + "; that is tried again while the Pod exists"
	}
	if awaitsNewPods(record) {
		staying := countMembers(record, func(m gang.Member) bool { return !m.Extra && !m.Leaving && !m.State.Ended() })
		return fmt.Sprintf("%d of its %d needed members are running; it waits until %s for its workload to make more Pods, or to end",
			staying, record.Needed, record.Deadline.Format(time.RFC3339))
	}
	running := countMembers(record, func(m gang.Member) bool { return m.State == events.MemberRunning })
	return fmt.Sprintf("not waiting: %d of %d members are running%s", running, len(record.Members), lateMembersClause(record))
}

// lateMembersClause names the first member that is stuck, or else counts the members whose Pods are made later.
// The clause begins with a semicolon, and is empty if there are no such members.
func lateMembersClause(record *gang.Record) string {
	if rank := slices.IndexFunc(record.Members, func(m gang.Member) bool { return m.Stuck() }); rank >= 0 {
		return fmt.Sprintf("; rank %d is stuck: %s", rank, record.Members[rank].Message)
	}
	if expected := countMembers(record, func(m gang.Member) bool { return m.Expected }); expected > 0 {
		return fmt.Sprintf("; room is held for %d whose Pods are yet to be made", expected)
	}
	return ""
}

// clustersNotIn lists the attempt's clusters that are not among done, with commas between them.
func clustersNotIn(record *gang.Record, done []string) string {
	var remaining []string
	for _, cluster := range record.Clusters {
		if !slices.Contains(done, cluster) {
			remaining = append(remaining, cluster)
		}
	}
	return strings.Join(remaining, ", ")
}

func countMembers(record *gang.Record, matches func(gang.Member) bool) int {
	count := 0
	for _, member := range record.Members {
		if matches(member) {
			count++
		}
	}
	return count
}

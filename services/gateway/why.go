package gateway

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// ownerPatience is how long a question waits for an owner that is starting.
const ownerPatience = 500 * time.Millisecond

func (g gateway) why(ctx context.Context, queue string, request query.GangRequest) (query.Explanation, error) {
	r, err := g.find(ctx, queue, request)
	if err != nil {
		return query.Explanation{}, err
	}
	why := query.Explanation{Reason: r.Reason, Message: situation(&r)}
	if r.InLine() || len(r.Joiners()) > 0 {
		// The record changes only with the reason. The owner has today's numbers.
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if now, err := query.PoolWhy.Ask(ctx, g.Bus.JetStream().Conn(), r.Pool, r.ID, ownerPatience); err != nil {
			why.Message += "; no place or slurm service is answering for pool " + r.Pool
		} else if now.Reason != "" {
			why = query.Explanation{
				Reason: now.Reason, Message: now.Message, Position: now.Position, EstimatedStart: orNull(now.EstimatedStart), BlockedBy: now.BlockedBy,
			}
			if r.HoldsRoom() {
				why.Message = fmt.Sprintf("it has started, and %d of its %d Pods have yet to join. %s", len(r.Adoption.Pending), r.Size, now.Message)
			}
		}
	}
	why.ID, why.State, why.BlockedBy = r.ID, r.State, append([]events.GangRef{}, why.BlockedBy...)
	return why, nil
}

// situation says what the gang is waiting for, in any state.
func situation(r *gang.Record) string {
	count := func(match func(gang.Member) bool) int {
		return len(r.Members) - len(slices.DeleteFunc(slices.Clone(r.Members), match))
	}
	behind := func(done []string) string {
		return strings.Join(slices.DeleteFunc(slices.Clone(r.Clusters), func(c string) bool { return slices.Contains(done, c) }), ", ")
	}
	alive, stuck := count(func(m gang.Member) bool { return !m.State.Ended() }), ""
	if rank := slices.IndexFunc(r.Members, func(m gang.Member) bool { return m.Stuck() }); rank >= 0 {
		stuck = fmt.Sprintf("; rank %d is stuck: %s", rank, r.Members[rank].Message)
	}
	if n := count(func(m gang.Member) bool { return m.Expected }); n > 0 && stuck == "" {
		stuck = fmt.Sprintf("; room is held for %d whose Pods are yet to be made", n)
	}
	switch {
	case r.State == events.StateWaiting:
		return fmt.Sprintf("%s; it fails at %s unless it is complete by then", r.Message, r.Deadline.Format(time.RFC3339))
	case r.State == events.StateQueued && r.Message == "":
		return "in line, and not yet tried"
	case r.State == events.StatePlaced && r.Message != "":
		return "has its nodes, and waits because " + r.Message
	case r.State == events.StatePlaced:
		return "has its nodes, and waits for bind to prepare its members on " + behind(r.Prepared)
	case r.State == events.StateBinding && behind(r.Bound) != "":
		return "waits for bind to start its members on " + behind(r.Bound)
	case r.State == events.StateBinding:
		return fmt.Sprintf("%d of %d members are seen to have started%s", count(func(m gang.Member) bool { return m.Started }), len(r.Members), stuck)
	case r.FullyBound() && r.JoinWait.Reason == events.ReasonStartFailed:
		return "it has started, but " + r.JoinWait.Message + "; that is tried again while the Pod exists"
	case r.State == events.StateRunning && r.Adopted() && !r.Deadline.IsZero():
		return fmt.Sprintf("%d of its %d needed members are running; it waits until %s for its workload to make more Pods, or to end",
			count(func(m gang.Member) bool { return !m.Extra && !m.Leaving && !m.State.Ended() }), r.Needed, r.Deadline.Format(time.RFC3339))
	case r.State == events.StateRunning:
		return fmt.Sprintf("not waiting: %d of %d members are running%s", count(func(m gang.Member) bool { return m.State == events.MemberRunning }), len(r.Members), stuck)
	case r.State == events.StateStopping:
		return fmt.Sprintf("%s; %d of %d members are not yet seen to be gone", r.Message, alive, len(r.Members))
	case r.Message == "":
		return "not waiting: it has " + string(r.State)
	}
	return r.Message
}

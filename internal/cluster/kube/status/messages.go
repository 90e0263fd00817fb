package status

import (
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func gangName(r *gang.Record) string { return r.Queue + "/" + r.Name }

// waitingEvent says why a workload's unbound Pods are not bound.
func waitingEvent(reading *workload.Reading, r *gang.Record) event {
	if len(reading.Waiting) == 0 {
		return event{}
	}
	name := gangName(r)
	switch {
	case len(reading.Faults) > 0:
		return warning(reasonInvalid, "%s", describeFaults(reading))
	case reading.Roster.Phase.Over():
		return warning(reasonWaiting, "%s", reading.Roster.Cause)
	case r.State.Final() && time.Now().Before(workload.NextGangAt(r)):
		return outcomeEvent(r)
	case r.State == events.StateWaiting && r.Adoption.Obstacle != "":
		return warning(reasonWaiting, "gang %s: %s", name, r.Message)
	case r.State == events.StateWaiting:
		return normal(reasonWaiting, "gang %s: %s", name, r.Message)
	case r.State == events.StateQueued && r.Reason != "":
		return warning(reasonUnschedulable, "gang %s has %d of %d Pods, and waits (%s): %s",
			name, min(r.Size, r.Min()), r.Min(), r.Reason, r.Message)
	default:
		return joinerEvent(r)
	}
}

func describeFaults(reading *workload.Reading) string {
	var faults []string
	for _, fault := range reading.Faults {
		faults = append(faults, strings.TrimPrefix(fault.Path+": "+fault.Message, ": "))
	}
	return strings.Join(faults, "; ")
}

// joinerEvent says why Pods wait to join a gang that has started.
func joinerEvent(r *gang.Record) event {
	name := gangName(r)
	isLeaving := func(m gang.Member) bool { return m.Leaving }
	switch {
	case r.JoinWait.Reason == events.ReasonStartFailed && r.FullyBound():
		return warning(reasonFailed, "gang %s: %s", name, r.JoinWait.Message)
	case r.JoinWait.Reason != "" && len(r.Joiners()) > 0:
		return warning(reasonUnschedulable, "gang %s has started, and a Pod waits to join it (%s): %s",
			name, r.JoinWait.Reason, r.JoinWait.Message)
	case r.HoldsRoom() && len(r.Joiners()) == 0 && slices.ContainsFunc(r.Members, isLeaving):
		return normal(reasonWaiting, "gang %s: its new Pods will start together, once the old ones are gone", name)
	default:
		return event{}
	}
}

// outcomeEvent says how an attempt has ended or is ending, if Muster ended it.
func outcomeEvent(r *gang.Record) event {
	name := gangName(r)
	switch {
	case r.Reason == events.ReasonPreempted:
		return warning(reasonPreempted, "gang %s: %s", name, r.Message)
	case r.State.Final() && workload.NextGangAt(r).After(r.FinishedAt):
		return warning(reasonFailed, "gang %s ended and holds nothing (%s): %s; its Pods may form a new gang after %s",
			name, r.Reason, r.Message, workload.NextGangAt(r).Sub(r.FinishedAt))
	case r.State == events.StateFailed:
		return warning(reasonFailed, "gang %s failed (%s): %s", name, r.Reason, r.Message)
	default:
		return event{}
	}
}

// advisoryEvent describes a problem that the gang's owner should know of, and that Muster does not act on.
func advisoryEvent(r *gang.Record) event {
	if overdue := r.ScheduleTimeoutMessage(); overdue != "" {
		return warning(reasonOverdue, "gang %s is %s", gangName(r), overdue)
	}
	if shortfall := r.BelowMinimumMessage(); shortfall != "" {
		return warning(reasonLeftRunning, "gang %s: %s", gangName(r), shortfall)
	}
	return event{}
}

// scheduledEvent tells a workload that its gang is bound.
func scheduledEvent(r *gang.Record) event {
	if len(r.Bound) == 0 {
		return event{}
	}
	if workload.IsLonePod(*r.Workload) {
		return assignedEvent(r, 0)
	}
	return normal(reasonScheduled, "gang %s (%s) is placed, with its minimum of %d Pods bound together", gangName(r), r.ID, r.Needed)
}

// assignedEvent tells a Pod its node and its rank.
func assignedEvent(r *gang.Record, rank int) event {
	return normal(reasonScheduled, "assigned to %s, as rank %d of gang %s (%s)", r.Members[rank].Node, rank, gangName(r), r.ID)
}

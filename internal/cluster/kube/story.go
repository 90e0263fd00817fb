package kube

import (
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

// The reasons of Kubernetes Events. Three are kube-scheduler's, which tools know.
const (
	reasonWaiting       = "GangWaiting"
	reasonInvalid       = "GangInvalid"
	reasonFailed        = "GangFailed"
	reasonUnschedulable = "FailedScheduling"
	reasonScheduled     = "Scheduled"
	reasonPreempted     = "Preempted"
	reasonNotMarked     = "DisruptionNotMarked"
	reasonOverdue       = "GangOverdue"
	reasonLeftRunning   = "LeftRunning"
)

// sunkReasons replace two of those on a Slurm pool, for people and tools that know SUNK.
var sunkReasons = map[string]string{reasonWaiting: "SunkGangWaiting", reasonInvalid: "SunkGangValidationFailed"}

// statement is the content of an Event. The zero one says nothing.
type statement struct{ kind, reason, message string }

func normal(reason, format string, args ...any) statement {
	return statement{corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...)}
}

func warning(reason, format string, args ...any) statement {
	return statement{corev1.EventTypeWarning, reason, fmt.Sprintf(format, args...)}
}

// whyWaiting is what a workload's unbound Pods are told.
func whyWaiting(reading *workload.Reading, r *gang.Record) statement {
	name := r.Queue + "/" + r.Name
	switch {
	case len(reading.Waiting) == 0:
	case len(reading.Faults) > 0:
		var faults []string
		for _, fault := range reading.Faults {
			faults = append(faults, strings.TrimPrefix(fault.Path+": "+fault.Message, ": "))
		}
		return warning(reasonInvalid, "%s", strings.Join(faults, "; "))
	case reading.Roster.Phase.Over():
		return warning(reasonWaiting, "%s", reading.Roster.Cause)
	case r.State.Final() && time.Now().Before(workload.NextGangAt(r)):
		return outcome(r)
	case r.State == events.StateWaiting && r.Adoption.Obstacle != "":
		return warning(reasonWaiting, "gang %s: %s", name, r.Message)
	case r.State == events.StateWaiting:
		return normal(reasonWaiting, "gang %s: %s", name, r.Message)
	case r.State == events.StateQueued && r.Reason != "":
		return warning(reasonUnschedulable, "gang %s has %d of %d Pods, and waits (%s): %s", name, min(r.Size, r.Min()), r.Min(), r.Reason, r.Message)
	case r.JoinWait.Reason == events.ReasonStartFailed && r.FullyBound():
		return warning(reasonFailed, "gang %s: %s", name, r.JoinWait.Message)
	case r.JoinWait.Reason != "" && len(r.Joiners()) > 0:
		return warning(reasonUnschedulable, "gang %s has started, and a Pod waits to join it (%s): %s", name, r.JoinWait.Reason, r.JoinWait.Message)
	case r.HoldsRoom() && len(r.Joiners()) == 0 && slices.ContainsFunc(r.Members, func(m gang.Member) bool { return m.Leaving }):
		return normal(reasonWaiting, "gang %s: its new Pods will start together, once the old ones are gone", name)
	}
	return statement{}
}

// outcome is how an attempt has ended, or is ending, if that was Muster's doing.
func outcome(r *gang.Record) statement {
	name := r.Queue + "/" + r.Name
	switch {
	case r.Reason == events.ReasonPreempted:
		return warning(reasonPreempted, "gang %s: %s", name, r.Message)
	case workload.NextGangAt(r).After(r.FinishedAt) && r.State.Final():
		return warning(reasonFailed, "gang %s ended and holds nothing (%s): %s; its Pods may form a new gang after %s",
			name, r.Reason, r.Message, workload.NextGangAt(r).Sub(r.FinishedAt))
	case r.State == events.StateFailed:
		return warning(reasonFailed, "gang %s failed (%s): %s", name, r.Reason, r.Message)
	}
	return statement{}
}

// doubt is what a gang's owner should know, though Muster does nothing about it.
func doubt(r *gang.Record) statement {
	name := r.Queue + "/" + r.Name
	if overdue := r.ScheduleTimeoutMessage(); overdue != "" {
		return warning(reasonOverdue, "gang %s is %s", name, overdue)
	}
	if shortfall := r.BelowMinimumMessage(); shortfall != "" {
		return warning(reasonLeftRunning, "gang %s: %s", name, shortfall)
	}
	return statement{}
}

func scheduled(r *gang.Record) statement {
	if len(r.Bound) == 0 {
		return statement{}
	} else if r.Workload.Kind == "Pod" {
		return assigned(r, 0)
	}
	return normal(reasonScheduled, "gang %s/%s (%s) is placed, with its minimum of %d Pods bound together", r.Queue, r.Name, r.ID, r.Needed)
}

func assigned(r *gang.Record, rank int) statement {
	return normal(reasonScheduled, "assigned to %s, as rank %d of gang %s/%s (%s)", r.Members[rank].Node, rank, r.Queue, r.Name, r.ID)
}

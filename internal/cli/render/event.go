package render

import (
	"fmt"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// EventLine formats an event as its time, what it is about, its kind and a short detail.
func EventLine(e events.Event) string {
	var about, detail string
	switch {
	case e.Gang != nil:
		about = e.Gang.Queue + "/" + e.Gang.Name
		detail = gangDetail(e.Kind, e.Gang)
	case e.Node != nil:
		about = "node " + e.Node.Name
		detail = e.Node.Message
	case e.Advice != nil:
		about = e.Advice.Queue + "/" + e.Advice.Workload
		detail = e.Advice.Message
	default:
		about = "submission " + e.Subject
		detail = verdictDetail(e.Verdict)
	}
	return strings.TrimSpace(fmt.Sprintf("%s  %s  %-13s  %s", e.Time.Local().Format(time.TimeOnly), about, e.Kind, detail))
}

func verdictDetail(verdict *events.Verdict) string {
	var parts []string
	for _, gang := range verdict.Gangs {
		parts = append(parts, verdict.Queue+"/"+gang.Name)
	}
	for _, fault := range verdict.Errors {
		parts = append(parts, strings.TrimPrefix(fault.Path+": "+fault.Message, ": "))
	}
	if verdict.Duplicate {
		return "a duplicate of " + joinFirstFew(parts)
	}
	return joinFirstFew(parts)
}

func gangDetail(kind events.Kind, gang *events.Gang) string {
	switch {
	case kind == events.Members:
		var parts []string
		for _, member := range gang.Members {
			parts = append(parts, memberDetail(member))
		}
		return joinFirstFew(parts)
	case gang.Reason != "":
		return fmt.Sprintf("%s: %s", gang.Reason, gang.Message)
	case gang.Message != "":
		return gang.Message
	case kind == events.Queued && gang.Attempt > 1:
		return fmt.Sprintf("attempt %d", gang.Attempt)
	case kind == events.Queued:
		return "size " + gangSize(gang.Size, gang.Min)
	case kind == events.Placed:
		return "on " + strings.Join(gang.Clusters, ", ")
	case gang.DurationSeconds != nil:
		return "after " + Seconds(*gang.DurationSeconds).Round(time.Millisecond).String()
	default:
		return ""
	}
}

func memberDetail(m events.Member) string {
	switch {
	case m.Leaving:
		return fmt.Sprintf("rank %d leaving %s", m.Rank, m.Node)
	case m.State == events.MemberPending && m.Reason != "":
		return fmt.Sprintf("rank %d stuck on %s", m.Rank, m.Node)
	case !m.State.Ended():
		return fmt.Sprintf("rank %d %s on %s", m.Rank, m.State, m.Node)
	case m.State == events.MemberFailed && m.ExitCode != nil:
		return fmt.Sprintf("rank %d failed with code %d", m.Rank, *m.ExitCode)
	default:
		return fmt.Sprintf("rank %d %s", m.Rank, m.State)
	}
}

package seeded

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

// History is the whole run in words: the nodes, the queues, and a line for each event and answer.
func (r *Result) History() string {
	var text strings.Builder
	for _, node := range r.Nodes {
		fmt.Fprintf(&text, "node %s: %s; rack %s; taints %v\n", node.Name, node.Has, node.Labels[rackLabel], node.Taints)
	}
	for _, name := range slices.Sorted(maps.Keys(r.Queues)) {
		fmt.Fprintf(&text, "queue %s: weight %g; limits [%s]\n", name, r.Queues[name].Weight, r.Queues[name].Limits)
	}
	names := map[string]string{}
	line := func(at time.Time, id, what string) {
		fmt.Fprintf(&text, "%-18s %-6s %s\n", at.Sub(epoch).Round(tick), names[id], what)
	}
	answers := r.Answers
	answersBefore := func(t time.Time) {
		for ; len(answers) > 0 && answers[0].Time.Before(t); answers = answers[1:] {
			line(answers[0].Time, answers[0].Gang, "why: "+describeAnswer(answers[0]))
		}
	}
	for _, e := range r.Events {
		answersBefore(e.Time)
		names[e.Subject] = e.Gang.Queue + "/" + e.Gang.Name
		if what := r.describeEvent(e); what != "" {
			line(e.Time, e.Subject, what)
		}
	}
	answersBefore(epoch.AddDate(1, 0, 0))
	return text.String()
}

func (r *Result) describeEvent(e events.Event) string {
	switch e.Kind {
	case events.Placed, events.Bound, events.Running:
		return "" // the members' event says more
	case events.Queued:
		return "queued: " + r.requests[e.Subject].describe(e.Gang.Min)
	case events.Unschedulable:
		return "waits: " + describeAnswer(judge.Answer{Reason: e.Gang.Reason, Message: e.Gang.Message, Outlook: e.Gang.Outlook})
	case events.Members:
		var changes []string
		for _, m := range e.Gang.Members {
			changes = append(changes, strings.TrimSpace(fmt.Sprintf("%s rank %d %s on %s", m.Pod, m.Rank, m.State, m.Node)))
		}
		return strings.Join(changes, ", ")
	default:
		return strings.TrimSuffix(fmt.Sprintf("%s: %s", e.Kind, e.Gang.Message), ": ")
	}
}

func (r *request) describe(minimum int) string {
	parts := []string{fmt.Sprintf("%d to %d x %s", minimum, r.Size, r.Member), fmt.Sprint("class ", r.Class.Value)}
	add := func(applies bool, part ...any) {
		if applies {
			parts = append(parts, fmt.Sprint(part...))
		}
	}
	add(r.Class.Preemptible, "preemptible")
	add(r.Priority != 0, "priority ", r.Priority)
	add(r.Selector != nil, "models ", r.Selector[modelLabel])
	add(r.Tolerates != nil, "tolerates ", r.Tolerates)
	add(r.Within != "", "in one ", r.Within)
	add(r.TimeLimit != 0, "limit ", r.TimeLimit)
	add(r.isSweep(), "sweep of ", r.completions)
	return strings.Join(parts, "; ")
}

func describeAnswer(a judge.Answer) string {
	var blockers []string
	for _, ref := range a.BlockedBy {
		blockers = append(blockers, ref.Name)
	}
	text := fmt.Sprintf("%s, blocked by %v", a.Reason, blockers)
	if !a.EstimatedStart.IsZero() {
		text += fmt.Sprint(", estimate ", a.EstimatedStart.Sub(epoch).Round(tick))
	}
	return text + ": " + a.Message
}

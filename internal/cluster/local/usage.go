package local

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
)

// Usage returns what members, running or ended, have used since a time. The result has one entry for each
// queue, gang name and role, so it merges the members of a role and the reruns of a gang.
func (c *Cluster) Usage(ctx context.Context, since time.Time) (map[string]advice.Usage, error) {
	entries, err := os.ReadDir(c.dir.path(usageDir))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	roles := map[string]*roleUsage{}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		attemptName, _, _ := strings.Cut(entry.Name(), "@")
		a, ok := cluster.ParseAttempt(attemptName)
		if !ok {
			continue
		}
		s, ok := c.readSummarySince(entry, since)
		if !ok {
			continue
		}
		key := fmt.Sprintf("%s %q %q", a.Queue, s.Gang, s.Role)
		if roles[key] == nil {
			roles[key] = new(roleUsage)
		}
		roles[key].add(a, s, since)
	}
	usage := make(map[string]advice.Usage, len(roles))
	for key, role := range roles {
		usage[key] = role.total()
	}
	return usage, nil
}

// readSummarySince returns a summary without the spans that had ended by since.
// It reports false if no span is left, or if the entry is not a valid summary.
func (c *Cluster) readSummarySince(entry fs.DirEntry, since time.Time) (summary, bool) {
	info, err := entry.Info()
	if err != nil || !info.Mode().IsRegular() || info.ModTime().Before(since) {
		return summary{}, false
	}
	s, ok := readSummary(c.dir.path(usageDir, entry.Name()))
	if !ok {
		return summary{}, false
	}
	s.Spans = slices.DeleteFunc(s.Spans, func(old span) bool { return !old.To.After(since) })
	return s, len(s.Spans) > 0
}

// roleUsage merges the summaries of one role, over all gangs that have one name.
type roleUsage struct {
	// newest is an attempt of the newest gang, and subject has that gang's requests.
	newest  cluster.Attempt
	subject subject
	cpu     histogram
	memory  histogram
	// runs has the time for which each member ran within the window.
	runs []advice.Span
}

// add merges a summary whose spans all end after since. A span that began earlier counts in proportion.
func (r *roleUsage) add(a cluster.Attempt, s summary, since time.Time) {
	switch {
	case a.ID > r.newest.ID:
		r.newest = a
		r.subject = s.subject
	case a.ID == r.newest.ID:
		// The jobs of an Armada gang share a role, but need not request the same.
		r.subject.CPU = max(r.subject.CPU, s.CPU)
		r.subject.Memory = max(r.subject.Memory, s.Memory)
	}
	for _, span := range s.Spans {
		inWindow := span.To.Sub(laterOf(span.From, since))
		fraction := inWindow.Seconds() / span.To.Sub(span.From).Seconds()
		r.cpu.merge(span.CPU, fraction)
		r.memory.merge(span.Memory, fraction)
	}
	r.runs = append(r.runs, advice.Span{From: laterOf(s.Spans[0].From, since).UTC(), To: s.Spans[len(s.Spans)-1].To})
}

func (r *roleUsage) total() advice.Usage {
	slices.SortFunc(r.runs, func(a, b advice.Span) int { return a.From.Compare(b.From) })
	usage := advice.Usage{
		Owner:     events.Owner{Queue: r.newest.Queue, Namespace: r.subject.Namespace, Kind: advice.KindGang, Workload: r.subject.Gang},
		Container: r.subject.Role,
		CPU:       r.cpu.measure(r.subject.CPU, 1000),
		Memory:    r.memory.measure(r.subject.Memory, 1),
		First:     r.runs[0].From,
	}
	usage.Memory.Missing = r.memory.Peak == 0 // every member ended before its memory could be read
	for _, run := range r.runs {
		// Ran sums all runs. It stops at the largest Duration, 292 years, which 10,000 members reach in 11 days.
		length := max(run.To.Sub(run.From), 0)
		usage.Ran += min(length, math.MaxInt64-usage.Ran)
		// Active counts only the part of a run that no earlier run covers.
		usage.Active += max(run.To.Sub(laterOf(run.From, usage.Last)), 0)
		usage.Last = laterOf(usage.Last, run.To)
	}
	return usage
}

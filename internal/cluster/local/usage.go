package local

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

const (
	// usageRetention outlasts members' folders, since advice looks further back than a week.
	usageRetention = 30 * 24 * time.Hour
	// These bound what is believed of a summary, which any member could have written.
	maxSummaryBytes = 1 << 20
	maxNameBytes    = 4096
	maxLife         = 20 * 365 * 24 * time.Hour
)

// save replaces the member's summary. It does not sync: hundreds of members do
// this all the time, and one that a power cut damages is only left out.
func (f folder) save(s summary) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(f.path("usage"), data, fileMode); err != nil {
		return err
	}
	return os.Rename(f.path("usage"), f.usagePath())
}

// Usage merges the summaries of members, running or ended, by queue, gang name and role.
func (c *Cluster) Usage(ctx context.Context, since time.Time) (map[string]advice.Usage, error) {
	entries, err := os.ReadDir(c.home.path("usage"))
	if ignore(err, fs.ErrNotExist) != nil {
		return nil, err
	}
	tallies := map[string]*tally{}
	for _, entry := range entries {
		if err := ctx.Err(); err != nil {
			return nil, err
		}
		name, _, _ := strings.Cut(entry.Name(), "@")
		a, ok := cluster.ParseAttempt(name)
		if info, err := entry.Info(); !ok || err != nil || !info.Mode().IsRegular() || info.ModTime().Before(since) {
			continue
		}
		s, ok := readSummary(c.home.path("usage", entry.Name()))
		s.Spans = slices.DeleteFunc(s.Spans, func(p span) bool { return !p.To.After(since) })
		if !ok || len(s.Spans) == 0 {
			continue
		}
		key := fmt.Sprintf("%s %q %q", a.Queue, s.Gang, s.Role)
		if tallies[key] == nil {
			tallies[key] = new(tally)
		}
		tallies[key].add(a, s, since)
	}
	usage := make(map[string]advice.Usage, len(tallies))
	for key, t := range tallies {
		usage[key] = t.usage()
	}
	return usage, nil
}

// readSummary reports whether the file is one that a shim could have written.
func readSummary(path string) (s summary, ok bool) {
	// It may have become a link or a pipe since it was listed.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return s, false
	}
	defer func() { _ = file.Close() }()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || json.NewDecoder(io.LimitReader(file, maxSummaryBytes)).Decode(&s) != nil {
		return s, false
	}
	return s, s.Format == bus.Format && s.Gang != "" && len(s.Gang)+len(s.Namespace)+len(s.Role) <= maxNameBytes &&
		min(s.CPU, s.Memory) >= 0 && len(s.Spans) <= maxSpans && !slices.ContainsFunc(s.Spans, span.damaged)
}

func (p span) damaged() bool {
	return !p.To.After(p.From) || time.Since(p.From) > maxLife || time.Until(p.To) > time.Minute || p.CPU.damaged() || p.Memory.damaged()
}

func (h histogram) damaged() bool {
	top := bucket(h.Peak)
	for n, seconds := range h.Seconds {
		if n < 0 || n > top || seconds < 0 || seconds > maxLife.Seconds() {
			return true
		}
	}
	return len(h.Seconds) == 0 || h.Peak < 0 || h.Peak > maxAmount
}

// tally is the summaries of one role of the gangs with one name.
type tally struct {
	// subject is that of the newest gang.
	subject
	newest      cluster.Attempt
	cpu, memory histogram
	lives       []advice.Span
}

// add takes a summary whose spans all end after since.
func (t *tally) add(a cluster.Attempt, s summary, since time.Time) {
	if a.ID > t.newest.ID {
		t.newest, t.subject = a, s.subject
	} else if a.ID == t.newest.ID { // an Armada gang's jobs share a role, but need not ask for the same
		t.CPU, t.Memory = max(t.CPU, s.CPU), max(t.Memory, s.Memory)
	}
	for _, p := range s.Spans {
		part := p.To.Sub(later(p.From, since)).Seconds() / p.To.Sub(p.From).Seconds()
		t.cpu.merge(p.CPU, part)
		t.memory.merge(p.Memory, part)
	}
	t.lives = append(t.lives, advice.Span{From: later(s.Spans[0].From, since).UTC(), To: s.Spans[len(s.Spans)-1].To})
}

func (t *tally) usage() advice.Usage {
	slices.SortFunc(t.lives, func(a, b advice.Span) int { return a.From.Compare(b.From) })
	u := advice.Usage{
		Owner:     events.Owner{Queue: t.newest.Queue, Namespace: t.Namespace, Kind: advice.KindGang, Workload: t.Gang},
		Container: t.Role, CPU: t.cpu.measure(t.CPU, 1000), Memory: t.memory.measure(t.Memory, 1), First: t.lives[0].From,
	}
	u.Memory.Missing = t.memory.Peak == 0 // every member was gone before it could be seen
	for _, life := range t.lives {
		// A duration ends at 292 years, which 10,000 members reach in 11 days.
		u.Ran += min(max(life.To.Sub(life.From), 0), math.MaxInt64-u.Ran)
		u.Active += max(life.To.Sub(later(life.From, u.Last)), 0)
		u.Last = later(u.Last, life.To)
	}
	return u
}

func later(a, b time.Time) time.Time { return slices.MaxFunc([]time.Time{a, b}, time.Time.Compare) }

func (c *Cluster) tidyUsage() error {
	entries, err := os.ReadDir(c.home.path("usage"))
	for _, entry := range entries {
		if info, statErr := entry.Info(); statErr == nil && time.Since(info.ModTime()) > usageRetention {
			err = errors.Join(err, os.RemoveAll(c.home.path("usage", entry.Name())))
		}
	}
	return ignore(err, fs.ErrNotExist)
}

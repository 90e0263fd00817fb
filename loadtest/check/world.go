package check

import (
	"cmp"
	"slices"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// world is a history, arranged by gang. Arranging judges nothing.
type world struct {
	*history.History
	gangs []*gang
	byID  map[string]*gang
	nodes map[nodeName]*history.Node
	// verdicts are by the submission's sequence, with any repeats.
	verdicts map[uint64][]*history.Event
	// files are by the name of the gang that they ask for.
	files map[string][]*history.Submission
}

type nodeName struct{ cluster, node string }

type gang struct {
	id string
	// asked is nil if nothing that was submitted has the gang's name.
	asked *history.Gang
	// stored is in the stream's order, and story is by number, with no repeats.
	stored, story []*history.Event
	final         *history.Event
	attempts      []*attempt
	cancels       []history.Cancel
}

type attempt struct {
	number int
	// events include the one that closed it: the final one, or requeued, which bears the next number.
	events                  []*history.Event
	placed, running, closed *history.Event
	runs                    []*history.Run
}

func index(h *history.History) *world {
	w := &world{
		History: h, byID: map[string]*gang{}, nodes: map[nodeName]*history.Node{},
		verdicts: map[uint64][]*history.Event{}, files: map[string][]*history.Submission{},
	}
	for i, n := range h.Setup.Nodes {
		w.nodes[nodeName{n.Cluster, n.Name}] = &h.Setup.Nodes[i]
	}
	for i, s := range h.Submissions {
		if s.Gang != nil {
			w.files[s.Gang.Name] = append(w.files[s.Gang.Name], &h.Submissions[i])
		}
	}
	for i := range h.Events {
		if e := &h.Events[i]; e.Event.Verdict != nil {
			w.verdicts[e.Event.Verdict.StreamSeq] = append(w.verdicts[e.Event.Verdict.StreamSeq], e)
		} else if e.Event.Gang != nil {
			g := w.gang(e.Event.Subject)
			g.stored = append(g.stored, e)
		}
	}
	for _, g := range w.gangs {
		g.arrange()
		if files := w.files[g.story[0].Event.Gang.Name]; len(files) > 0 {
			g.asked = files[0].Gang
		}
	}
	for i, r := range h.Runs {
		a := w.gang(r.Gang).attempt(r.Attempt)
		a.runs = append(a.runs, &h.Runs[i])
	}
	for _, c := range h.Cancels {
		if g := w.byID[c.Gang]; g != nil {
			g.cancels = append(g.cancels, c)
		}
	}
	return w
}

func (w *world) gang(id string) *gang {
	if w.byID[id] == nil {
		w.byID[id] = &gang{id: id}
		w.gangs = append(w.gangs, w.byID[id])
	}
	return w.byID[id]
}

func (g *gang) arrange() {
	g.story = slices.SortedStableFunc(slices.Values(g.stored), func(a, b *history.Event) int { return cmp.Compare(a.Event.Sequence, b.Event.Sequence) })
	g.story = slices.CompactFunc(g.story, func(a, b *history.Event) bool { return a.Event.Sequence == b.Event.Sequence })
	for _, e := range g.story {
		number, kind := e.Event.Gang.Attempt, e.Event.Kind
		if kind == events.Requeued {
			number--
		}
		a := g.attempt(number)
		a.events = append(a.events, e)
		switch {
		case kind == events.Placed:
			a.placed = cmp.Or(a.placed, e)
		case kind == events.Running:
			a.running = cmp.Or(a.running, e)
		case kind == events.Requeued:
			a.closed = cmp.Or(a.closed, e)
		case kind.Final():
			a.closed, g.final = cmp.Or(a.closed, e), cmp.Or(g.final, e)
		}
		if g.final != nil { // what follows it breaks the story, and says nothing of the gang
			return
		}
	}
}

func (g *gang) attempt(number int) *attempt {
	i, found := slices.BinarySearchFunc(g.attempts, number, func(a *attempt, n int) int { return cmp.Compare(a.number, n) })
	if !found {
		g.attempts = slices.Insert(g.attempts, i, &attempt{number: number})
	}
	return g.attempts[i]
}

// attempts yields those of the gangs that were asked for. Any other gang is a breach by itself.
func (w *world) attempts(yield func(*gang, *attempt) bool) {
	for _, g := range w.gangs {
		for _, a := range g.attempts {
			if g.asked != nil && !yield(g, a) {
				return
			}
		}
	}
}

func (g *gang) needs(r *history.Run) bool { return r.Rank >= 0 && r.Rank < g.asked.Min() }

// first is the attempt's first event of any of the kinds, or nil.
func (a *attempt) first(kinds ...events.Kind) *history.Event {
	if i := slices.IndexFunc(a.events, func(e *history.Event) bool { return slices.Contains(kinds, e.Event.Kind) }); i >= 0 {
		return a.events[i]
	}
	return nil
}

// by reports whether the event happened, and no later than t.
func by(e *history.Event, t time.Time) bool { return e != nil && !e.Event.Time.After(t) }

func alive(r *history.Run) bool { return r.End.IsZero() }

// end is when a run ended, or else the history.
func (w *world) end(r *history.Run) time.Time {
	if alive(r) {
		return w.Ended
	}
	return r.End
}

func (w *world) local(r *history.Run) bool {
	n := w.nodes[nodeName{r.Cluster, r.Node}]
	return n != nil && n.Local
}

// faultBetween reports whether the control plane was under a fault at any time in the span.
func (w *world) faultBetween(from, to time.Time) bool {
	return slices.ContainsFunc(w.Faults, func(f history.Fault) bool { return overlap(f.Began, f.Ended, from, to) })
}

// lossBetween reports whether a node of the pool was down at any time in the span.
func (w *world) lossBetween(pool string, from, to time.Time) bool {
	return slices.ContainsFunc(w.Losses, func(l history.Loss) bool {
		n := w.nodes[nodeName{l.Cluster, l.Node}]
		return n != nil && n.Pool == pool && overlap(l.Began, l.Ended, from, to)
	})
}

// overlap takes a zero ended for never.
func overlap(began, ended, from, to time.Time) bool {
	return !began.After(to) && (ended.IsZero() || !ended.Before(from))
}

// brought counts the members that were given to a gang in files sent by t. A file whose
// verdict is not known, for want of an acknowledgement, may have gone to any gang of its name.
func (w *world) brought(g *gang, t time.Time) (members int) {
	files, counted := w.files[g.asked.Name], map[string]bool{}
	for _, s := range files {
		if to := w.acceptedInto(files, s.Key); !counted[s.Key] && !s.SentAt.After(t) && (to == g.id || to == "" && s.Seq == 0) {
			counted[s.Key], members = true, members+s.Brings
		}
	}
	return members
}

// acceptedInto is the id of the gang that the files with a key went to, if a verdict says.
func (w *world) acceptedInto(files []*history.Submission, key string) string {
	for _, s := range files {
		if v := w.verdict(s); s.Key == key && v != nil && len(v.Gangs) > 0 {
			return v.Gangs[0].ID
		}
	}
	return ""
}

func (w *world) verdict(s *history.Submission) *events.Verdict {
	if all := w.verdicts[s.Seq]; len(all) > 0 && s.Seq != 0 {
		return all[0].Event.Verdict
	}
	return nil
}

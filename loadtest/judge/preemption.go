package judge

import (
	"regexp"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/events"
)

// preemption is what one gang took in one round.
type preemption struct {
	by *gang
	// event is the index of its first preempting event.
	event   int
	victims []victim
	// isVague says that the events do not show which extras it took.
	isVague bool
}

// victim is the least that could have been spared: a gang's needed members, or one extra.
type victim []*member

// onlyExtras ends the message of a gang that goes on. Nothing else in the event says so.
var onlyExtras = regexp.MustCompile(`\((\d+) of its extras; the gang goes on\)$`)

// preempt follows the run's ith event, which tells g or some of its extras to stop.
func (p *pool) preempt(g *gang, i int) {
	data := p.run.Events[i].Gang
	by := p.gangs[data.PreemptedBy]
	taken := &preemption{} // a person's preemption is not judged
	if by != nil {
		p.openRound()
		p.checkTurns(by, g)
		by.nominated = true
		taken = p.preemptionBy(by, i)
	}
	if match := onlyExtras.FindStringSubmatch(data.Message); match != nil {
		count, _ := strconv.Atoi(match[1])
		p.takeExtras(taken, g, i, count)
		return
	}
	// Its extras go with it, needed or not.
	taken.victims = append(taken.victims, filter(p.membersOf(g), func(m *member) bool { return !m.extra }))
	p.stop(g)
}

func (p *pool) preemptionBy(by *gang, event int) *preemption {
	for _, taken := range p.round.preemptions {
		if taken.by == by {
			return taken
		}
	}
	taken := &preemption{by: by, event: event}
	p.round.preemptions = append(p.round.preemptions, taken)
	return taken
}

// takeExtras looks ahead for the extras that stop next, since the event does not name them.
func (p *pool) takeExtras(taken *preemption, g *gang, i, count int) {
	members := p.membersOf(g)
	taken.isVague = taken.isVague || slices.ContainsFunc(members, isLeaving)
	extras := filter(members, func(m *member) bool { return m.extra && !m.leaving })
	var stopped []*member
	for _, e := range p.eventsAfter(g, i) {
		if len(stopped) >= count || e.Kind == events.Preempting || e.Kind == events.Stopping {
			break
		}
		stopped = append(stopped, filter(extras, func(m *member) bool { return m.isStoppedIn(e) })...)
	}
	if len(stopped) != count {
		taken.isVague = true
		stopped = extras
	}
	for _, m := range stopped {
		m.leaving = true
		taken.victims = append(taken.victims, victim{m})
	}
	p.changed = true
}

func (m *member) isStoppedIn(e *events.Event) bool {
	return slices.ContainsFunc(e.Gang.Members, func(change events.Member) bool {
		return change.Rank == m.rank && change.Pod == m.pod && change.State == events.MemberStopped
	})
}

// promptStarts lists the round's preemptors whose victims went at once. Their nominations were where they then started.
func (p *pool) promptStarts() (starts []start) {
	for _, taken := range p.round.preemptions {
		w := p.firstWaiterOf(taken.by)
		if w == nil || w.isJoiner() {
			continue
		}
		for _, i := range taken.by.events {
			if e := &p.run.Events[i]; i > taken.event && e.Kind == events.Placed && p.momentOf(e.Time) <= p.now+p.slack {
				needed := filter(p.placedMembers(w.gang, i), func(m *member) bool { return !m.extra })
				starts = append(starts, start{waiter: w, members: needed, isEarly: true})
				break
			}
		}
	}
	return starts
}

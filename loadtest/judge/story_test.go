package judge_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/judge"
)

// story writes a history by hand. Gangs are named QUEUE/NAME, and that is their id too. Each call takes a millisecond,
// so each is a round of its own.
type story struct {
	judge.Run
	now  time.Time
	data map[string]*events.Gang
	// members are those that run, by gang.
	members map[string][]events.Member
}

var epoch = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)

func minute(n int) time.Time { return epoch.Add(time.Duration(n) * time.Minute) }

// newStory has the nodes x0 to x3, and y0 to y3, of models x and y. Each has 8 GPUs.
func newStory() *story {
	s := &story{
		Run: judge.Run{Queues: map[string]judge.Queue{}, Gangs: map[string]judge.Gang{}, Slack: time.Second},
		now: epoch, data: map[string]*events.Gang{}, members: map[string][]events.Member{},
	}
	for _, model := range []string{"x", "y"} {
		for i := range 4 {
			s.Nodes = append(s.Nodes, judge.Node{
				Name: fmt.Sprint(model, i), Labels: map[string]string{"model": model}, Has: judge.Resources{judge.CPU: 64, judge.GPU: 8},
			})
		}
	}
	return s
}

// on is a gang whose members each take a whole node of those models. Its time limit is in minutes.
func on(models string, limit int) judge.Gang {
	return judge.Gang{
		Member: judge.Resources{judge.GPU: 8}, Selector: map[string][]string{"model": strings.Fields(models)},
		TimeLimit: time.Duration(limit) * time.Minute,
	}
}

func preemptible(g judge.Gang) judge.Gang {
	g.Class.Preemptible = true
	return g
}

// withPods makes a workload, whose Pods are there from the start.
func withPods(g judge.Gang, count int) judge.Gang {
	for i := range count {
		g.Pods = append(g.Pods, judge.Pod{Name: fmt.Sprint("pod", i), Appeared: epoch})
	}
	return g
}

func urgent(g judge.Gang) judge.Gang {
	g.Class.Value = 1
	return g
}

func (s *story) at(n int) { s.now = minute(n) }

func (s *story) tick() { s.now = s.now.Add(time.Millisecond) }

func (s *story) emit(name string, kind events.Kind) *events.Gang {
	data := *s.data[name]
	s.Events = append(s.Events, events.Event{Kind: kind, Time: s.now, Subject: name, Gang: &data})
	return &data
}

func (s *story) submit(name string, minimum int, g judge.Gang) {
	s.tick()
	queue, short, _ := strings.Cut(name, "/")
	s.Gangs[name], s.data[name] = g, &events.Gang{Queue: queue, Name: short, Min: minimum, Attempt: 1}
	s.emit(name, events.Queued)
}

func (s *story) start(name, nodes string) {
	s.tick()
	for rank, node := range strings.Fields(nodes) {
		m := events.Member{Rank: rank, Node: node, State: events.MemberRunning}
		if pods := s.Gangs[name].Pods; pods != nil {
			m.Pod = pods[rank].Name
		}
		s.members[name] = append(s.members[name], m)
	}
	s.emit(name, events.Placed)
	s.emit(name, events.Members).Members = s.members[name]
}

// run submits a gang with no extras, and starts it.
func (s *story) run(name, nodes string, g judge.Gang) {
	s.submit(name, len(strings.Fields(nodes)), g)
	s.start(name, nodes)
}

// join has a new Pod appear, and take the place of a Pod that has succeeded.
func (s *story) join(name, node string) {
	s.tick()
	g := s.Gangs[name]
	pod := judge.Pod{Name: fmt.Sprint("pod", len(g.Pods)), Appeared: s.now}
	g.Pods = append(g.Pods, pod)
	s.Gangs[name] = g
	s.emit(name, events.Joining)
	s.succeed(name, pod.Name, node)
}

// succeed has a workload's first member succeed, and a Pod inherit its rank.
func (s *story) succeed(name, heir, node string) {
	done := s.members[name][0]
	done.State = events.MemberSucceeded
	s.emit(name, events.Members).Members = []events.Member{done}
	s.tick()
	s.emit(name, events.Members).Members = []events.Member{{Pod: heir, Node: node, State: events.MemberPending}}
}

// nextPods has a workload's only Pod succeed, and its next one start on a node as a new attempt.
func (s *story) nextPods(name, node string) {
	s.tick()
	g := s.Gangs[name]
	g.Pods = append(g.Pods, judge.Pod{Name: "next", Appeared: s.now})
	s.Gangs[name] = g
	s.data[name].Attempt++
	s.emit(name, events.Requeued).Reason = events.ReasonNewPods
	s.emit(name, events.Queued)
	s.tick()
	s.emit(name, events.Placed)
	s.emit(name, events.Members).Members = []events.Member{{Pod: "next", Node: node, State: events.MemberRunning}}
}

func (s *story) end(name string) {
	s.tick()
	s.emit(name, events.Succeeded)
}

// preempt takes whole gangs, which then go back in line.
func (s *story) preempt(by string, victims ...string) {
	s.tick()
	for _, name := range victims {
		s.emit(name, events.Preempting).PreemptedBy = by
	}
	s.tick()
	for _, name := range victims {
		s.data[name].Attempt++
		s.members[name] = nil
		s.emit(name, events.Requeued)
		s.emit(name, events.Queued)
	}
}

// preemptExtras takes a gang's last members.
func (s *story) preemptExtras(by, name string, count int) {
	s.tick()
	data := s.emit(name, events.Preempting)
	data.PreemptedBy, data.Message = by, fmt.Sprintf("preempted (%d of its extras; the gang goes on)", count)
	s.tick()
	stopped := slices.Clone(s.members[name][len(s.members[name])-count:])
	for i := range stopped {
		stopped[i].State = events.MemberStopped
	}
	s.emit(name, events.Members).Members = stopped
}

func (s *story) why(name string, reason events.Reason, blockers ...string) *judge.Answer {
	s.tick()
	answer := judge.Answer{Gang: name, Time: s.now, Reason: reason}
	for _, blocker := range blockers {
		answer.BlockedBy = append(answer.BlockedBy, events.GangRef{ID: blocker, Queue: s.data[blocker].Queue, Name: s.data[blocker].Name})
	}
	s.Answers = append(s.Answers, answer)
	return &s.Answers[len(s.Answers)-1]
}

// pair is a history that is legal, but has one fault once it is doctored.
type pair struct {
	name string
	tell func(s *story, doctored bool)
	// fault is a part of the fault's story.
	fault string
}

func either[T any](doctored bool, legal, wrong T) T {
	if doctored {
		return wrong
	}
	return legal
}

func checkPairs(t *testing.T, check judge.Check, pairs []pair) {
	for _, p := range pairs {
		t.Run(p.name, func(t *testing.T) {
			legal, doctored := newStory(), newStory()
			p.tell(legal, false)
			require.Empty(t, judge.Judge(&legal.Run).Faults)

			p.tell(doctored, true)
			faults := judge.Judge(&doctored.Run).Faults
			require.NotEmpty(t, faults)
			require.Equal(t, check, faults[0].Check, faults[0].Story)
			require.Contains(t, faults[0].Story, p.fault)
		})
	}
}

package seeded

import (
	"time"

	"github.com/muster-scheduler/muster/loadtest/judge"
)

// longestTurn is the time limit of a gang in a Turnover run.
const longestTurn = 20 * time.Minute

// drawSaturated has queues contend for model x, which the first has to itself at the start. Model y is there to mislead.
func (p *plan) drawSaturated() {
	gpus := oneOf(p.dice, 4, 8)
	p.addNodes(gpuModel{name: "x", gpus: gpus, nodes: p.between(6, 9)}, 2)
	p.addNodes(gpuModel{name: "y", gpus: 8, nodes: p.between(4, 8), tainted: p.oneIn(3)}, 2)
	p.addNodes(gpuModel{name: cpuModel, nodes: p.between(0, 2)}, 2)
	x, y := p.models[0], p.models[1]
	for i := range p.between(2, 3) {
		p.queues[queueName(i)] = judge.Queue{Weight: oneOf(p.dice, 1.0, 1, 2, 3)}
	}
	some := p.IntN(len(p.queues))
	layout := oneOf(p.dice, p.leaveIdle, p.limitOne, p.giveOther, p.contendForBoth, p.makeFlexible)
	for i := range len(p.queues) {
		p.addBacklog(i, x)
	}
	layout(some, y)

	p.measureFrom, p.measureTo = 5*time.Minute, 6*time.Minute
	if p.kind == Turnover {
		p.measureFrom += 2 * longestTurn
		p.measureTo = p.measureFrom + 2*longestTurn
	}
}

func (p *plan) addBacklog(queue int, m gpuModel) {
	r := request{queue: queueName(queue), at: time.Duration(queue) * time.Minute, min: oneOf(p.dice, 1, 1, 1, 2), requeue: true}
	r.Size, r.Member, r.Class = r.min, gpuMember(m.gpus), preemptible
	pinTo(&r.Gang, m)
	if p.kind == Turnover {
		r.TimeLimit, r.Class = longestTurn, normal
	}
	p.backlogs = append(p.backlogs, r)
}

func (p *plan) leaveIdle(int, gpuModel) {}

func (p *plan) limitOne(queue int, _ gpuModel) {
	r := p.backlogs[queue]
	q := p.queues[r.queue]
	q.Limits[judge.GPU] = r.Member[judge.GPU] * int64(r.min*p.between(1, 2))
	p.queues[r.queue] = q
}

// giveOther lets one queue hold all of the other model, which must not count against it.
func (p *plan) giveOther(queue int, other gpuModel) { p.addBacklog(queue, other) }

func (p *plan) contendForBoth(_ int, other gpuModel) {
	for i := range len(p.queues) {
		p.addBacklog(i, other)
	}
}

// makeFlexible lets one queue's gangs use either model. Each has one member, so that it is on one model or the other.
func (p *plan) makeFlexible(queue int, other gpuModel) {
	r := &p.backlogs[queue]
	r.min, r.Size = 1, 1
	pinTo(&r.Gang, p.models[0], other)
}

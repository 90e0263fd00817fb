package seeded

import (
	"time"

	"github.com/muster-scheduler/muster/loadtest/judge"
)

var (
	normal      = judge.Class{Value: 1000}
	preemptible = judge.Class{Value: 1000, Preemptible: true}
	low         = judge.Class{Value: 100, Preemptible: true}
	urgent      = judge.Class{Value: 10000}
)

// mix says which sorts of gang a run has. A run with all of them at once leaves the judge little that it is sure of.
type mix struct {
	classes                                                  []judge.Class
	flexible, cpuOnly, racks, elastic, sweeps, noLimit, rank bool
}

func (p *plan) drawMixed() {
	racks := p.between(2, 3)
	for _, name := range []string{"x", "y", "z"}[:p.between(2, 3)] {
		p.addNodes(gpuModel{name: name, gpus: oneOf(p.dice, 8, 8, 4), nodes: p.between(2, 5), tainted: name != "x" && p.oneIn(3)}, racks)
	}
	p.addNodes(gpuModel{name: cpuModel, nodes: p.between(0, 2)}, racks)
	for i := range p.between(1, 3) {
		q := judge.Queue{Weight: oneOf(p.dice, 1.0, 1, 2, 3)}
		if p.oneIn(4) {
			q.Limits[judge.GPU] = 8 * int64(p.between(2, 5))
		}
		p.queues[queueName(i)] = q
	}
	m := mix{
		classes: oneOf(p.dice, []judge.Class{normal}, []judge.Class{normal, normal, preemptible}, []judge.Class{preemptible},
			[]judge.Class{normal, low}, []judge.Class{normal, normal, preemptible, low, urgent}),
		flexible: !p.oneIn(3), cpuOnly: p.oneIn(2), racks: p.oneIn(2), elastic: p.oneIn(2), sweeps: p.oneIn(2),
		noLimit: p.kind == Open && p.oneIn(2), rank: p.oneIn(4),
	}
	gangs, longestGap := 40, p.duration(time.Hour, 2*time.Hour)/time.Duration(len(p.nodes))
	if p.kind == Closed {
		gangs, longestGap = 24, longestGap/4
	} else if p.oneIn(3) {
		p.grace = 30 * time.Second
	}
	var at time.Duration
	for range gangs {
		r := p.drawRequest(m)
		r.at = at
		p.arrivals = append(p.arrivals, r)
		at += p.duration(time.Second, longestGap).Round(time.Second)
	}
}

func (p *plan) drawRequest(m mix) request {
	r := request{queue: queueName(p.IntN(len(p.queues))), requeue: !p.oneIn(4)}
	r.Class = oneOf(p.dice, m.classes...)
	if m.rank {
		r.Priority = float64(p.IntN(2))
	}
	if m.cpuOnly && p.oneIn(5) {
		p.drawCPUShape(&r)
	} else {
		p.drawGPUShape(&r, m)
	}
	r.Size = r.min
	switch {
	case m.sweeps && p.oneIn(6):
		p.makeSweep(&r)
	case m.elastic && p.oneIn(3):
		r.Size += p.between(1, 3)
	}
	if m.racks && r.completions == 0 && p.oneIn(4) {
		r.Within = rackLabel
	}
	p.drawTimes(&r, m)
	return r
}

func (p *plan) drawCPUShape(r *request) {
	cpus := oneOf[int64](p.dice, 4, 16, 48)
	r.Member = judge.Resources{judge.CPU: cpus, judge.Memory: cpus * oneOf[int64](p.dice, 2, 8)}
	r.min = p.between(1, 3)
	if p.oneIn(3) {
		r.Selector = map[string][]string{modelLabel: {cpuModel}}
	}
}

func (p *plan) drawGPUShape(r *request, m mix) {
	i := p.IntN(len(p.models))
	model := p.models[i]
	r.Member, r.min = gpuMember(oneOf(p.dice, 1, 2, 4, model.gpus, model.gpus)), p.between(1, 2)
	if p.oneIn(4) { // the gangs that are apt to starve
		r.Member, r.min = gpuMember(model.gpus), p.between(2, model.nodes)
	}
	switch roll := p.IntN(12); {
	case !m.flexible || roll < 8:
		pinTo(&r.Gang, model)
	case roll < 10:
		pinTo(&r.Gang, model, p.models[(i+1)%len(p.models)])
	case roll < 11: // and otherwise it takes any node that has no taint
		r.Tolerates = []string{taintKey}
	}
}

func (p *plan) makeSweep(r *request) {
	if p.kind == Closed { // a new Pod would be an arrival
		r.completions, r.requeue = r.Size, false
		return
	}
	r.Size = p.between(2, 3)
	r.min = oneOf(p.dice, 1, min(r.min, r.Size))
	r.completions = r.Size + p.between(2, 6)
}

func (p *plan) drawTimes(r *request, m mix) {
	if p.kind == Closed {
		// No two ends fall together, or the clock's ticks would decide which came first.
		r.TimeLimit = p.duration(5*time.Minute, 90*time.Minute)
		r.runs = r.TimeLimit
		return
	}
	r.TimeLimit = oneOf[time.Duration](p.dice, 5, 10, 20, 30, 60, 90) * time.Minute
	r.runs = r.TimeLimit
	if p.oneIn(2) {
		r.runs = p.duration(time.Minute, r.TimeLimit).Round(time.Second)
	}
	if m.noLimit && p.oneIn(4) {
		r.TimeLimit = 0
	}
}

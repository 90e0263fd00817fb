package judge

import (
	"math"
	"slices"
)

// rounding is the difference within which the engine may order two costs either way.
const rounding = 1e-9

// contend reports whether two waiters want the same nodes, or the same queue's limits.
func (p *pool) contend(a, b *waiter) bool {
	return a.gang.queue == b.gang.queue && a.gang.queue.hasLimits() || a.set.overlaps(b.set)
}

// mayPrecede reports whether policy may have put a before b at some point since the last round began. They must contend.
func (p *pool) mayPrecede(a, b *waiter) bool {
	if a.gang.Class.Value != b.gang.Class.Value || a.gang.queue == b.gang.queue {
		return mayPrecedeInQueue(a, b)
	}
	if b.mayBeExtra() || p.mayBeProtectedFrom(a, b) {
		return true
	}
	if p.isSurelyProtectedFrom(b, a) {
		return false
	}
	lowest, highest := p.extremes(p.arenaOf(a.set, b.set), p.decidedFrom, a.gang.queue, b.gang.queue)
	if isSureTie(lowest, highest, a.gang.queue, b.gang.queue) {
		return mayPrecedeInQueue(a, b)
	}
	return lowest <= highest+rounding
}

// isSureTie reports whether two queues' costs are equal, however they are computed.
func isSureTie(x, y float64, a, b *queue) bool {
	return math.Abs(x-y) <= rounding && (x == 0 || a.Weight == b.Weight)
}

func mayPrecedeInQueue(a, b *waiter) bool {
	switch {
	case a.gang.Class.Value != b.gang.Class.Value:
		return a.gang.Class.Value > b.gang.Class.Value
	case b.mayBeExtra(): // any minimum goes before it
		return true
	case a.gang.Priority != b.gang.Priority:
		return a.gang.Priority < b.gang.Priority
	}
	return a.earliest <= b.latest
}

// mayBeAhead lists those of the others that may be ahead of a waiter in line. The order of pairs can have cycles, which
// the engine may break anywhere. So this is everyone from whom a chain of pairs leads to the waiter.
func (p *pool) mayBeAhead(w *waiter, others []*waiter) []*waiter {
	rest := filter(others, func(other *waiter) bool {
		isBehindItsLike := other.set == w.set && other.gang.queue == w.gang.queue && !mayPrecedeInQueue(other, w)
		return other != w && !isBehindItsLike
	})
	chain := []*waiter{w}
	for i := 0; i < len(chain); i++ {
		rest = slices.DeleteFunc(rest, func(other *waiter) bool {
			precedes := p.contend(other, chain[i]) && p.mayPrecede(other, chain[i])
			if precedes {
				chain = append(chain, other)
			}
			return precedes
		})
	}
	return chain[1:]
}

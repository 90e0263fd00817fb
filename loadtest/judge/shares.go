package judge

import (
	"math"
	"slices"
)

// shareMeter follows the saturated period.
type shareMeter struct {
	// backlogs are those that have lasted all through it so far.
	backlogs []*backlog
	// gpus is the mean number that each queue held over the period, by queue and then by node.
	gpus [][]float64
}

// backlog is a queue's waiting gangs for one set of GPU nodes.
type backlog struct {
	queue *queue
	set   *nodeSet
}

func (b *backlog) has(w *waiter) bool { return w.gang.queue == b.queue && w.set == b.set }

// meterShares accounts for the time from now until the next event.
func (p *pool) meterShares(next moment) {
	if p.run.Saturated.From.IsZero() {
		return
	}
	from, to := p.momentOf(p.run.Saturated.From), p.momentOf(p.run.Saturated.To)
	span := min(next, to) - max(p.now, from)
	if span <= 0 {
		return
	}
	meter := &p.shares
	if meter.gpus == nil {
		p.startMeter()
	}
	if span > p.slack {
		meter.backlogs = filter(meter.backlogs, func(b *backlog) bool { return slices.ContainsFunc(p.waiters, b.has) })
	}
	for _, m := range p.members {
		meter.gpus[m.gang.queue.index][m.node] += float64(m.gang.Member[GPU]) * float64(span) / float64(to-from)
	}
}

func (p *pool) startMeter() {
	meter := &p.shares
	for range p.queues {
		meter.gpus = append(meter.gpus, make([]float64, len(p.run.Nodes)))
	}
	for _, w := range p.waiters {
		if w.set.needGPU && !slices.ContainsFunc(meter.backlogs, func(b *backlog) bool { return b.has(w) }) {
			meter.backlogs = append(meter.backlogs, &backlog{w.gang.queue, w.set})
		}
	}
}

// checkShares judges each set of nodes for which two queues had backlogs. Where two such sets overlap, the rules fix no shares.
func (p *pool) checkShares() {
	var contended []*nodeSet
	for i, a := range p.shares.backlogs {
		for _, b := range p.shares.backlogs[:i] {
			if shared := p.arenaOf(a.set, b.set).nodeSet; a.queue != b.queue && len(shared.nodes) > 0 && !slices.Contains(contended, shared) {
				contended = append(contended, shared)
			}
		}
	}
	for _, set := range contended {
		if len(filter(contended, set.overlaps)) == 1 {
			p.checkSharesOf(set)
		}
	}
}

// account is a queue's GPUs on some contended nodes.
type account struct {
	*queue
	held, share float64
	// allowed is what its limit leaves for these nodes.
	allowed float64
}

func (p *pool) accountsOn(set *nodeSet) (accounts []*account) {
	for _, b := range p.shares.backlogs {
		if !b.set.covers(set) || slices.ContainsFunc(accounts, func(a *account) bool { return a.queue == b.queue }) {
			continue
		}
		a := &account{queue: b.queue, allowed: math.Inf(1)}
		if limit := b.queue.Limits[GPU]; limit > 0 {
			a.allowed = float64(limit)
		}
		for node, gpus := range p.shares.gpus[b.queue.index] {
			if set.has[node] {
				a.held += gpus
			} else {
				a.allowed -= gpus
			}
		}
		accounts = append(accounts, a)
	}
	return accounts
}

// checkSharesOf shares out what the queues held, since room that idles for a head is nobody's.
func (p *pool) checkSharesOf(set *nodeSet) {
	accounts := p.accountsOn(set)
	var held, weights float64
	for _, a := range accounts {
		held += a.held
		weights += a.Weight
	}
	shareOut(held, accounts)
	p.saw(ShareContended)
	largest := p.largestGangOn(set)
	for _, a := range accounts {
		p.sawIf(a.share == a.allowed, ShareLimited)
		// Each other queue may round its share up by a gang. So a queue that outweighs them can be short by more than one.
		gangs := max(1, float64(len(accounts)-1)*a.Weight/weights)
		if a.share-a.held > gangs*largest+1e-3 {
			p.fault(Shares, "on %s, queue %s had a backlog from %s to %s and held %.1f gpu on average; its share of the %.1f in use was %.1f, and the largest gang has %.0f",
				p.nodeNames(set.nodes), a.name, p.momentOf(p.run.Saturated.From), p.momentOf(p.run.Saturated.To), a.held, held, a.share, largest)
		}
	}
}

// shareOut divides an amount by weight. What a queue may not have goes to the others.
func shareOut(amount float64, accounts []*account) {
	var weights float64
	for _, a := range accounts {
		weights += a.Weight
	}
	for _, a := range accounts {
		a.share = amount * a.Weight / weights
		if a.share > a.allowed {
			a.share = a.allowed
			shareOut(amount-a.share, filter(accounts, func(other *account) bool { return other != a }))
			return
		}
	}
}

// largestGangOn is in GPUs.
func (p *pool) largestGangOn(set *nodeSet) (largest float64) {
	for _, g := range p.gangs {
		if slices.ContainsFunc(set.nodes, func(node int) bool { return g.accepts(p.run.Nodes[node]) }) {
			largest = max(largest, float64(g.Member[GPU])*float64(g.needed))
		}
	}
	return largest
}

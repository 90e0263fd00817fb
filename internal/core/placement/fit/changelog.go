package fit

import "slices"

// changeLog lists the indexes of the nodes that changed, oldest first. A reader remembers the
// revision that it has seen, and catches up by reading the rest.
type changeLog struct {
	nodes []int32
	// dropped counts the changes that came before nodes[0].
	dropped int
}

// neverRead is the revision of a reader that must start by visiting every node.
const neverRead = -1

func (l *changeLog) revision() int { return l.dropped + len(l.nodes) }

func (l *changeLog) add(node int32) { l.nodes = append(l.nodes, node) }

// since lists the changes after a revision. It returns false if the log does not reach back that far.
func (l *changeLog) since(revision int) ([]int32, bool) {
	if revision < l.dropped {
		return nil, false
	}
	return l.nodes[revision-l.dropped:], true
}

// trim keeps about one change for each node. A reader that is further behind is as quick to visit every node.
func (l *changeLog) trim(nodes int) {
	keep := nodes + leafSize
	if len(l.nodes) < 2*keep {
		return
	}
	drop := len(l.nodes) - keep
	l.dropped += drop
	l.nodes = slices.Delete(l.nodes, 0, drop)
}

// rewind takes back the changes after a revision.
func (l *changeLog) rewind(revision int) { l.nodes = l.nodes[:revision-l.dropped] }

// addAll records that every node has changed.
func (l *changeLog) addAll() {
	l.dropped = l.revision() + 1
	l.nodes = l.nodes[:0]
}

// extend returns a list with at least the given length. New elements are zero.
func extend[T any](list []T, length int) []T {
	if len(list) >= length {
		return list
	}
	return append(list, make([]T, length-len(list))...)
}

// extendDomains is extend for a list of domains by node. New nodes are in no domain.
func extendDomains(domains []int32, nodes int) []int32 {
	domains = slices.Grow(domains, max(0, nodes-len(domains)))
	for len(domains) < nodes {
		domains = append(domains, noDomain)
	}
	return domains
}

// addCount adds to the count of a key, and reports whether the count rose from zero or fell to zero.
func addCount[K comparable](counts map[K]int, key K, change int) bool {
	before := counts[key]
	if before+change == 0 {
		delete(counts, key)
		return true
	}
	counts[key] = before + change
	return before == 0
}

// numbering hands out small numbers, and reuses those that were given back.
type numbering struct {
	// limit is higher than every number that has been handed out.
	limit  int
	unused []int32
}

func (n *numbering) take() int32 {
	if last := len(n.unused) - 1; last >= 0 {
		number := n.unused[last]
		n.unused = n.unused[:last]
		return number
	}
	n.limit++
	return int32(n.limit - 1)
}

func (n *numbering) giveBack(number int32) { n.unused = append(n.unused, number) }

func (n *numbering) inUse() int { return n.limit - len(n.unused) }

package placement

import (
	"iter"
	"maps"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/placement/fit"
	"github.com/muster-scheduler/muster/internal/core/placement/share"
)

// usage knows who holds each node, and adds that up by queue for any set of nodes.
type usage struct {
	queues *share.Queues
	// byNode is by the node's index.
	byNode [][]use
	// accounts has one for each node set that has been asked for.
	accounts map[*fit.NodeSet]*share.Account
}

// use is some members of one booking, all on one node.
type use struct {
	booking *booking
	members []fit.Member
}

func newUsage(queues *share.Queues) *usage {
	return &usage{queues: queues, accounts: map[*fit.NodeSet]*share.Account{}}
}

// on lists the uses of a node, in no order.
func (u *usage) on(n *fit.Node) []use { return u.onIndex(n.Index()) }

func (u *usage) onIndex(node int) []use {
	if node < len(u.byNode) {
		return u.byNode[node]
	}
	return nil
}

// runsOnOneNode yields each run of members that are on the same node.
func runsOnOneNode(members []fit.Member) iter.Seq[[]fit.Member] {
	return func(yield func([]fit.Member) bool) {
		for first, end := 0, 1; first < len(members); end++ {
			if end < len(members) && members[end].Node == members[first].Node {
				continue
			}
			if !yield(members[first:end]) {
				return
			}
			first = end
		}
	}
}

func (u *usage) add(b *booking) {
	for members := range runsOnOneNode(b.members) {
		node := members[0].Node.Index()
		if missing := node + 1 - len(u.byNode); missing > 0 {
			u.byNode = append(u.byNode, make([][]use, missing)...)
		}
		u.byNode[node] = append(u.byNode[node], use{b, members})
	}
	u.addToAccounts(b, 1)
}

func (u *usage) remove(b *booking) {
	for members := range runsOnOneNode(b.members) {
		node := members[0].Node.Index()
		u.byNode[node] = slices.DeleteFunc(u.byNode[node], func(other use) bool { return other.booking == b })
	}
	u.addToAccounts(b, -1)
}

func (u *usage) addToAccounts(b *booking, sign int64) {
	for nodes, account := range u.accounts {
		for i := range b.members {
			if m := &b.members[i]; nodes.Contains(m.Node) {
				account.Add(b.holder.Queue, m.Shape.Amounts(), sign)
			}
		}
	}
}

// account is what the queues hold on a set of nodes. A set that has gained or lost one node costs no pass over the others.
func (u *usage) account(nodes *fit.NodeSet) *share.Account {
	if account := u.accounts[nodes]; account != nil {
		return account
	}
	account := u.queues.NewAccount(nodes.Total())
	closest := nodes.Closest(maps.Keys(u.accounts))
	if closest != nil {
		account.CopyFrom(u.accounts[closest])
	}
	for node, sign := range nodes.Changes(closest) {
		for _, use := range u.onIndex(node) {
			for _, m := range use.members {
				account.Add(use.booking.holder.Queue, m.Shape.Amounts(), int64(sign))
			}
		}
	}
	u.accounts[nodes] = account
	return account
}

// dropForgotten follows [fit.Pool.ForgetNodeSets].
func (u *usage) dropForgotten() {
	maps.DeleteFunc(u.accounts, func(nodes *fit.NodeSet, _ *share.Account) bool { return nodes.IsForgotten() })
}

// addAmountsOn is [fit.AddAmounts] for those of the members that are on a set's nodes.
func addAmountsOn(amounts []int64, nodes *fit.NodeSet, members []fit.Member, sign int64) {
	for i := range members {
		if nodes.Contains(members[i].Node) {
			fit.AddAmounts(amounts, members[i:i+1], sign)
		}
	}
}

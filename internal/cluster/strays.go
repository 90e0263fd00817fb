package cluster

import (
	"context"

	"github.com/muster-scheduler/muster/internal/gang"
)

// Stray is a member that still lives though its gang's record has given it up,
// as happens when a lost cluster returns.
type Stray struct {
	Attempt
	Rank int
	Node string
}

// Strays finds them all. It reads each record with live, which gives the zero
// record for a gang that has ended.
func Strays(ctx context.Context, c Cluster, live func(context.Context, gang.Ref) (gang.Record, error)) (strays []Stray, err error) {
	attempts, err := c.Active(ctx)
	if err != nil {
		return nil, err
	}
	for _, a := range attempts {
		// The record comes first: a member that ends in between is then no stray.
		r, err := live(ctx, a.Ref)
		if err != nil {
			return nil, err
		}
		members, err := c.Observe(ctx, a)
		if err != nil {
			return nil, err
		}
		for rank, m := range members {
			held := r.Attempt == a.Number && r.HoldsRoom() && rank < len(r.Members) && !r.Members[rank].State.Ended()
			if !held && !m.State.Ended() {
				strays = append(strays, Stray{Attempt: a, Rank: rank, Node: m.Node})
			}
		}
	}
	return strays, nil
}

package observe

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// membersOn answers [query.ClusterMembers].
func (o *observer) membersOn(ctx context.Context, _ string, request query.MembersRequest) ([]query.LiveMember, error) {
	alive, err := o.cluster.Alive(ctx)
	if err != nil {
		return nil, err
	}
	nodes := sets.New(request.Nodes...)
	var members []query.LiveMember
	for attempt, handles := range alive {
		if i := slices.IndexFunc(handles, func(h cluster.Handle) bool { return nodes.Has(h.Node) }); i >= 0 {
			members = append(members, query.LiveMember{Gang: attempt.Ref, Attempt: attempt.Number, Node: handles[i].Node})
		}
	}
	return members, nil
}

package claims

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// searchLimit bounds one call of the allocator, whose search can be exponential.
const searchLimit = 2 * time.Second

// Ledger is the devices that are given out, and gives out more.
type Ledger struct {
	reader *Reader
	stock  *stock
	state  structured.AllocatedState
}

// NewLedger begins with what these claims have.
func (r *Reader) NewLedger(claims []*resourcev1.ResourceClaim) *Ledger {
	l := r.ledger(r.stock())
	for _, claim := range claims {
		if a := claim.Status.Allocation; a != nil {
			l.add(a.Devices.Results...)
		}
	}
	return l
}

func (r *Reader) ledger(s *stock) *Ledger {
	return &Ledger{r, s, structured.AllocatedState{
		AllocatedDevices: sets.New[structured.DeviceID](), AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
		AggregatedCapacity: structured.NewConsumedCapacityCollection(),
	}}
}

func deviceOf(result resourcev1.DeviceRequestAllocationResult) structured.DeviceID {
	return structured.MakeDeviceID(result.Driver, result.Pool, result.Device)
}

// takes reports whether a result leaves less for others.
func takes(result resourcev1.DeviceRequestAllocationResult) bool {
	return !ptr.Deref(result.AdminAccess, false)
}

func (l *Ledger) add(results ...resourcev1.DeviceRequestAllocationResult) {
	for _, result := range results {
		switch id := deviceOf(result); {
		case !takes(result):
		case result.ShareID == nil:
			l.state.AllocatedDevices.Insert(id)
		default:
			l.state.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, result.ShareID))
			l.state.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, result.ConsumedCapacity))
		}
	}
}

// Allocate gives all the claims devices that a node can reach, or returns nil. An error is
// the claims' own fault, such as a selector that fails.
func (l *Ledger) Allocate(node *corev1.Node, claims ...*resourcev1.ResourceClaim) ([]resourcev1.AllocationResult, error) {
	ctx, cancel := context.WithTimeout(context.Background(), searchLimit)
	defer cancel()
	allocator, err := structured.NewAllocator(ctx, features, l.state, l.stock, slices.Concat(l.stock.local[node.Name], l.stock.remote), l.reader.selectors())
	if err != nil {
		return nil, err
	}
	allocations, err := allocator.Allocate(ctx, node, claims)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the search for devices on %s took over %s; ask for fewer, or with fewer constraints", node.Name, searchLimit)
	} else if errors.Is(err, structured.ErrFailedAllocationOnNode) {
		return nil, nil
	}
	for _, a := range allocations {
		l.add(a.Devices.Results...)
	}
	return allocations, err
}

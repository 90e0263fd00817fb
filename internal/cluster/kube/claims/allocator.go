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
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// searchLimit bounds one call of Kubernetes' allocator, whose search can take exponential time.
const searchLimit = 2 * time.Second

// features are those that Kubernetes 1.37 has by default. An older API server drops the fields of any that it lacks.
var features = structured.Features{
	AdminAccess:             true,
	ConsumableCapacity:      true,
	DeviceBindingAndStatus:  true,
	FractionalCapacityRange: true,
	DeviceTaints:            true,
	PartitionableDevices:    true,
	PrioritizedList:         true,
}

// allocatedDevice is one device of a claim's allocation.
type allocatedDevice = resourcev1.DeviceRequestAllocationResult

// Allocator chooses devices for claims, and remembers in memory which devices are allocated. It is not safe for concurrent use.
type Allocator struct {
	inventory *inventory
	celCache  func() *cel.Cache
	allocated structured.AllocatedState
}

// NewAllocator returns an Allocator that treats the devices of these claims as allocated.
func (r *Reader) NewAllocator(existing []*resourcev1.ResourceClaim) *Allocator {
	allocator := r.emptyAllocator(r.inventory())
	for _, claim := range existing {
		if inspect.Allocated(claim) {
			allocator.markAllocated(claim.Status.Allocation.Devices.Results)
		}
	}
	return allocator
}

func (r *Reader) emptyAllocator(inv *inventory) *Allocator {
	return &Allocator{
		inventory: inv,
		celCache:  r.celCache,
		allocated: structured.AllocatedState{
			AllocatedDevices:         sets.New[structured.DeviceID](),
			AllocatedSharedDeviceIDs: sets.New[structured.SharedDeviceID](),
			AggregatedCapacity:       structured.NewConsumedCapacityCollection(),
		},
	}
}

// Allocate gives every claim devices that the node can use. It returns nil if there are too few.
// An error is a fault in the claims, such as a selector that cannot be evaluated.
func (a *Allocator) Allocate(node *corev1.Node, claims ...*resourcev1.ResourceClaim) ([]resourcev1.AllocationResult, error) {
	ctx, cancel := context.WithTimeout(context.Background(), searchLimit)
	defer cancel()
	candidates := slices.Concat(a.inventory.localSlices[node.Name], a.inventory.remoteSlices)
	search, err := structured.NewAllocator(ctx, features, a.allocated, a.inventory.classes, candidates, a.celCache())
	if err != nil {
		return nil, err
	}
	allocations, err := search.Allocate(ctx, node, claims)
	if errors.Is(err, context.DeadlineExceeded) {
		return nil, fmt.Errorf("the search for devices on %s took over %s; ask for fewer, or with fewer constraints", node.Name, searchLimit)
	}
	if errors.Is(err, structured.ErrFailedAllocationOnNode) {
		return nil, nil
	}
	for _, allocation := range allocations {
		a.markAllocated(allocation.Devices.Results)
	}
	return allocations, err
}

func (a *Allocator) markAllocated(devices []allocatedDevice) {
	for _, device := range devices {
		if !consumesDevice(device) {
			continue
		}
		id := deviceID(device)
		if device.ShareID == nil {
			a.allocated.AllocatedDevices.Insert(id)
			continue
		}
		a.allocated.AllocatedSharedDeviceIDs.Insert(structured.MakeSharedDeviceID(id, device.ShareID))
		a.allocated.AggregatedCapacity.Insert(structured.NewDeviceConsumedCapacity(id, device.ConsumedCapacity))
	}
}

func deviceID(device allocatedDevice) structured.DeviceID {
	return structured.MakeDeviceID(device.Driver, device.Pool, device.Device)
}

// consumesDevice reports whether an allocation leaves less for other claims. Admin access does not.
func consumesDevice(device allocatedDevice) bool { return !ptr.Deref(device.AdminAccess, false) }

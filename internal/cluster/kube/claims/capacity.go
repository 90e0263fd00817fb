package claims

import (
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// maxClaimsPerNode is where counting stops. It is more than the number of Pods that a node can run.
const maxClaimsPerNode = 256

// Allocatable returns what each of the nodes' devices add to its allocatable resources, as if no device were allocated; [Reader.Taken]
// has the rest. Placement knows only amounts, so there is a resource for each DeviceClass, and one for each distinct claim spec
// that counts how many such claims fit. It also returns the names of the latter, so that the caller can notice a new spec.
func (r *Reader) Allocatable(nodes []*corev1.Node) (byNode map[string]model.Resources, specResources sets.Set[string]) {
	inv := r.inventory()
	specs := r.countedSpecs()
	if len(specs) == 0 && len(inv.classes) == 0 {
		return nil, nil
	}
	byNode = map[string]model.Resources{}
	for _, node := range nodes {
		capacity := model.Resources{}
		for name, class := range inv.classes {
			if class.countable() {
				capacity[model.DevicePrefix+name] = int64(len(class.localDevices[node.Name]))
			}
		}
		for resource, spec := range specs {
			capacity[resource] = r.fitOnNode(inv, spec, node, nil).claims
		}
		maps.DeleteFunc(capacity, isNotPositive)
		byNode[node.Name] = capacity
	}
	return byNode, sets.KeySet(specs)
}

func isNotPositive(_ string, amount int64) bool { return amount <= 0 }

// fit is how many claims of one spec a node has devices for.
type fit struct {
	claims int64
	// err is set if an error, and not a lack of devices, kept the next claim from fitting.
	err error
}

// fitOnNode counts the claims that fit beside the devices that are already allocated.
// For remote devices it says only whether the node can use any: the count is 0 or maxClaimsPerNode.
func (r *Reader) fitOnNode(inv *inventory, spec *claimSpec, node *corev1.Node, allocated []allocatedDevice) fit {
	return memoize(r.memo, "fit "+spec.resource+inv.devicesKey(node)+digest(allocated), func() fit {
		allocator := r.emptyAllocator(inv)
		allocator.markAllocated(allocated)
		for count := range int64(maxClaimsPerNode) {
			allocations, err := allocator.Allocate(node, spec.example)
			if allocations == nil {
				return fit{claims: count, err: err}
			}
			if spec.mayUseRemote(inv.classes) || !slices.ContainsFunc(allocations[0].Devices.Results, consumesDevice) {
				break
			}
		}
		return fit{claims: maxClaimsPerNode}
	})
}

// Taken returns, for each node that matches, what the allocated claims take of the node's [Reader.Allocatable]
// beyond what its members have booked.
func (r *Reader) Taken(
	allocatedClaims []*resourcev1.ResourceClaim, match func(node string) bool, booked func(node string) model.Resources,
) map[string]model.Resources {
	if len(allocatedClaims) == 0 {
		return nil
	}
	byDevicePool := allocatedByDevicePool(allocatedClaims)
	inv := r.inventory()
	specs := r.countedSpecs()
	byNode := map[string]model.Resources{}
	for name, localSlices := range inv.localSlices {
		node := r.objects.Nodes.Get("", name)
		if node == nil || !match(name) {
			continue
		}
		allocated := allocatedFrom(localSlices, byDevicePool)
		if len(allocated) == 0 {
			continue
		}
		if taken := r.takenOnNode(inv, specs, node, allocated, booked(name)); len(taken) > 0 {
			byNode[name] = taken
		}
	}
	return byNode
}

func allocatedByDevicePool(allocatedClaims []*resourcev1.ResourceClaim) map[devicePoolID][]allocatedDevice {
	byDevicePool := map[devicePoolID][]allocatedDevice{}
	for _, claim := range cache.SortedByName(allocatedClaims) {
		for _, device := range claim.Status.Allocation.Devices.Results {
			pool := devicePoolID{driver: device.Driver, name: device.Pool}
			byDevicePool[pool] = append(byDevicePool[pool], device)
		}
	}
	return byDevicePool
}

// allocatedFrom returns the allocated devices of the device pools that the slices belong to.
func allocatedFrom(resourceSlices []*resourcev1.ResourceSlice, byDevicePool map[devicePoolID][]allocatedDevice) []allocatedDevice {
	var allocated []allocatedDevice
	seen := sets.New[devicePoolID]()
	for _, slice := range resourceSlices {
		if pool := devicePoolOf(slice); !seen.Has(pool) {
			seen.Insert(pool)
			allocated = append(allocated, byDevicePool[pool]...)
		}
	}
	return allocated
}

// takenOnNode reduces a claim spec's own resource only where the counts by class would promise too much, so that
// room which a gang holds can still be reserved or preempted.
//
// For example, a node has one big GPU and one small, and a member has booked any one GPU. If the member got the small
// GPU, nothing is reported. If it got the big GPU, the count by class still shows one GPU free, but a claim for a big GPU
// no longer fits. So the resource of that claim's spec is reported as taken.
func (r *Reader) takenOnNode(
	inv *inventory, specs map[string]*claimSpec, node *corev1.Node, allocated []allocatedDevice, booked model.Resources,
) model.Resources {
	taken, free := countByClass(inv.classes, node.Name, allocated, booked)
	for resource, spec := range specs {
		if spec.mayUseRemote(inv.classes) {
			continue
		}
		unbooked := r.fitOnNode(inv, spec, node, nil).claims - booked[resource]
		promised := unbooked
		for class, count := range spec.certainDevices(inv.classes) {
			promised = min(promised, free[class]/count)
		}
		if actual := r.fitOnNode(inv, spec, node, allocated).claims; actual < promised {
			taken[resource] = unbooked - actual
		}
	}
	maps.DeleteFunc(taken, isNotPositive)
	return taken
}

// countByClass returns how many of a node's devices are allocated beyond those booked, and how many are neither allocated nor booked.
func countByClass(classes deviceClasses, node string, allocated []allocatedDevice, booked model.Resources) (taken, free model.Resources) {
	consumed := sets.New[structured.DeviceID]()
	for _, device := range allocated {
		if consumesDevice(device) {
			consumed.Insert(deviceID(device))
		}
	}
	taken = model.Resources{}
	free = model.Resources{}
	for name, class := range classes {
		if !class.countable() {
			continue
		}
		resource := model.DevicePrefix + name
		devices := class.localDevices[node]
		used := int64(consumed.Intersection(sets.New(devices...)).Len())
		taken[resource] = used - booked[resource]
		free[resource] = int64(len(devices)) - max(used, booked[resource])
	}
	return taken, free
}

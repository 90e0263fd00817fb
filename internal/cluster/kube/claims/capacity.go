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

// Offer is what a node's devices and storage add to what the node itself reports.
type Offer struct {
	// Resources are as if no device were allocated and no volume attached. [Reader.Taken] and [Reader.Attached] have the rest.
	Resources model.Resources
	// Aliases are as in a [model.Node].
	Aliases map[string]string
}

// Offers returns each node's offer. Placement knows only amounts, so there is a resource for each DeviceClass and its extended
// resource, for each distinct claim spec, for each attach limit and for each StorageClass with a known capacity.
// It also returns the resources of the specs and the attach limits, so that the caller can notice a new one.
func (r *Reader) Offers(nodes []*corev1.Node) (byNode map[string]Offer, counted sets.Set[string]) {
	inv := r.inventory()
	specs := r.countedSpecs(inv.classes)
	drivers := r.limitedDrivers()
	storage := r.storage()
	byNode = make(map[string]Offer, len(nodes))
	for _, node := range nodes {
		offer := r.offerOfDevices(inv, specs, node)
		for driver := range drivers {
			offer.Resources[model.AttachPrefix+driver] = r.attachLimit(node.Name, driver)
		}
		offer.Resources.Add(storage.offerOn(node), 1)
		maps.DeleteFunc(offer.Resources, isNotPositive)
		byNode[node.Name] = offer
	}
	return byNode, sets.KeySet(specs).Insert(attachResources(drivers)...)
}

func (r *Reader) offerOfDevices(inv *inventory, specs map[string]*claimSpec, node *corev1.Node) Offer {
	offer := Offer{Resources: model.Resources{}}
	for resource, spec := range specs {
		offer.Resources[resource] = r.fitOnNode(inv, spec, node, nil).claims
	}
	for _, class := range inv.classes {
		if class.countable() {
			offer.Resources[class.resource()] = int64(len(class.localDevices[node.Name]))
		}
		// Without the rights, Pods keep to the nodes that have a device plugin.
		if !class.backsResourceOn(node) || r.objects.Rights.CheckDeviceRights() != nil {
			continue
		}
		offer.Resources[class.extendedResource] = offer.Resources[class.oneDevice.resource]
		if offer.Resources[class.resource()] > 0 {
			offer.addAlias(class.resource(), class.extendedResource)
		}
	}
	return offer
}

func (o *Offer) addAlias(resource, extended string) {
	if o.Aliases == nil {
		o.Aliases = map[string]string{}
	}
	o.Aliases[resource] = extended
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

// Taken returns, for each node that matches, what the allocated claims take of the node's [Offer]
// beyond what its members have booked.
func (r *Reader) Taken(
	allocatedClaims []*resourcev1.ResourceClaim, match func(node string) bool, booked func(node string) model.Resources,
) map[string]model.Resources {
	if len(allocatedClaims) == 0 {
		return nil
	}
	byDevicePool := allocatedByDevicePool(allocatedClaims)
	inv := r.inventory()
	specs := r.countedSpecs(inv.classes)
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
	total, taken := r.countByClass(inv, node, allocated, booked)
	for resource, spec := range specs {
		if spec.mayUseRemote(inv.classes) {
			continue
		}
		unbooked := r.fitOnNode(inv, spec, node, nil).claims - booked[resource]
		promised := unbooked
		for name, count := range spec.certainDevices(inv.classes) {
			if amount, isCounted := total[name]; isCounted {
				promised = min(promised, (amount-booked[name]-taken[name])/count)
			}
		}
		if actual := r.fitOnNode(inv, spec, node, allocated).claims; actual < promised {
			taken[resource] = unbooked - actual
		}
	}
	maps.DeleteFunc(taken, isNotPositive)
	return taken
}

// countByClass returns a node's amount of each class's resources, and how much of each is allocated beyond what is booked.
func (r *Reader) countByClass(
	inv *inventory, node *corev1.Node, allocated []allocatedDevice, booked model.Resources,
) (total, taken model.Resources) {
	consumed := sets.New[structured.DeviceID]()
	for _, device := range allocated {
		if consumesDevice(device) {
			consumed.Insert(deviceID(device))
		}
	}
	total = model.Resources{}
	taken = model.Resources{}
	for _, class := range inv.classes {
		bookedDevices := booked[class.resource()]
		if class.backsResourceOn(node) {
			extended := class.extendedResource
			total[extended] = r.fitOnNode(inv, class.oneDevice, node, nil).claims
			used := total[extended] - r.fitOnNode(inv, class.oneDevice, node, allocated).claims
			taken[extended] = max(used-booked[extended], 0)
			// A member that asked for the extended resource has booked its devices under that name alone.
			bookedDevices = max(bookedDevices, booked[extended])
		}
		if class.countable() {
			devices := class.localDevices[node.Name]
			total[class.resource()] = int64(len(devices))
			used := int64(consumed.Intersection(sets.New(devices...)).Len())
			taken[class.resource()] = max(used-bookedDevices, 0)
		}
	}
	return total, taken
}

package claims

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// deviceClass is a DeviceClass, with a summary of the devices that it selects.
type deviceClass struct {
	*resourcev1.DeviceClass
	// localDevices are by the name of their node.
	localDevices map[string][]structured.DeviceID
	hasRemote    bool
	// remoteTopologyKey is the node label that decides which nodes can use a remote device, or "".
	remoteTopologyKey string
	// hasShareable says that some device can be allocated to several claims at once.
	hasShareable bool
	// taints are the hard taints of its devices, without their times.
	taints sets.Set[resourcev1.DeviceTaint]
	// hasOverlap says that two of its devices draw on one of the counterSets, as partitions of one GPU do.
	hasOverlap  bool
	counterSets sets.Set[counterSetID]

	// extendedResource is the class's extendedResourceName. It is empty if there is none, or if a newer class has the same.
	extendedResource string
	// oneDevice is the spec of a claim for any one of its devices, which is what one of an extended resource asks for.
	oneDevice *claimSpec
}

type counterSetID struct {
	pool devicePoolID
	name string
}

func newDeviceClass(class *resourcev1.DeviceClass) *deviceClass {
	return &deviceClass{
		DeviceClass:  class,
		localDevices: map[string][]structured.DeviceID{},
		taints:       sets.New[resourcev1.DeviceTaint](),
		counterSets:  sets.New[counterSetID](),
		oneDevice:    oneDeviceSpec(class.Name),
	}
}

// resource is the name under which placement counts the class's devices, if they are countable.
func (c *deviceClass) resource() string { return model.DevicePrefix + c.Name }

// backsResourceOn reports whether a node's amount of the class's extended resource is that of its devices.
func (c *deviceClass) backsResourceOn(node *corev1.Node) bool {
	return c.extendedResource != "" && !c.hasRemote && !hasDevicePlugin(node, c.extendedResource)
}

// certainResources are those of which each device that a request gets is sure to take one.
// The extended resource counts only devices that are untainted, and can all be in use at once.
func (c *deviceClass) certainResources(request *resourcev1.ExactDeviceRequest) []string {
	switch {
	case !c.countable() || ptr.Deref(request.AdminAccess, false):
		return nil
	case c.extendedResource == "" || c.hasOverlap || c.mayGiveTainted(request.Tolerations):
		return []string{c.resource()}
	default:
		return []string{c.resource(), c.extendedResource}
	}
}

// countable reports whether a node's room for the class is simply the number of its devices.
func (c *deviceClass) countable() bool { return !c.hasRemote && !c.hasShareable }

// matchingDevices returns the devices of a slice that the class selects.
func (c *deviceClass) matchingDevices(slice *resourcev1.ResourceSlice, celCache func() *cel.Cache) []*resourcev1.Device {
	var matching []*resourcev1.Device
	for i := range slice.Spec.Devices {
		device := &slice.Spec.Devices[i]
		if c.selects(slice.Spec.Driver, device, celCache) {
			matching = append(matching, device)
		}
	}
	return matching
}

// selects treats a selector that cannot be evaluated as not matching. The allocator reports the error.
func (c *deviceClass) selects(driver string, device *resourcev1.Device, celCache func() *cel.Cache) bool {
	input := cel.Device{
		Driver:                   driver,
		AllowMultipleAllocations: device.AllowMultipleAllocations,
		Attributes:               device.Attributes,
		Capacity:                 device.Capacity,
	}
	for _, selector := range c.Spec.Selectors {
		if selector.CEL == nil {
			return false
		}
		program := celCache().GetOrCompile(selector.CEL.Expression)
		if program.Error != nil {
			return false
		}
		matches, _, err := program.DeviceMatches(context.Background(), input)
		if err != nil || !matches {
			return false
		}
	}
	return true
}

func (c *deviceClass) addDevices(slice *resourcev1.ResourceSlice, devices []*resourcev1.Device) {
	for _, device := range devices {
		c.noteTraits(devicePoolOf(slice), device)
		if node := slice.Spec.NodeName; node != nil {
			id := structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, device.Name)
			c.localDevices[*node] = append(c.localDevices[*node], id)
			continue
		}
		c.hasRemote = true
		if device.NodeName != nil {
			c.remoteTopologyKey = corev1.LabelHostname
		}
		c.remoteTopologyKey = cmp.Or(c.remoteTopologyKey, topologyKey(slice.Spec.NodeSelector), topologyKey(device.NodeSelector))
	}
}

func (c *deviceClass) noteTraits(pool devicePoolID, device *resourcev1.Device) {
	if ptr.Deref(device.AllowMultipleAllocations, false) {
		c.hasShareable = true
	}
	for _, taint := range device.Taints {
		if isHard(taint) {
			taint.TimeAdded = nil
			c.taints.Insert(taint)
		}
	}
	for _, consumed := range device.ConsumesCounters {
		id := counterSetID{pool: pool, name: consumed.CounterSet}
		c.hasOverlap = c.hasOverlap || c.counterSets.Has(id)
		c.counterSets.Insert(id)
	}
}

// deviceClasses are by name. The type implements [structured.DeviceClassLister].
type deviceClasses map[string]*deviceClass

func (classes deviceClasses) List() ([]*resourcev1.DeviceClass, error) {
	var list []*resourcev1.DeviceClass
	for _, class := range classes {
		list = append(list, class.DeviceClass)
	}
	return list, nil
}

func (classes deviceClasses) Get(name string) (*resourcev1.DeviceClass, error) {
	if class := classes[name]; class != nil {
		return class.DeviceClass, nil
	}
	return nil, fmt.Errorf("there is no DeviceClass %s", name)
}

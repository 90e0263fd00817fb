package claims

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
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
		if ptr.Deref(device.AllowMultipleAllocations, false) {
			c.hasShareable = true
		}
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

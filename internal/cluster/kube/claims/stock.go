package claims

import (
	"context"
	"fmt"
	"hash/fnv"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"
)

// features leaves out binding conditions, so the allocator passes over devices that have them.
var features = structured.Features{AdminAccess: true, ConsumableCapacity: true, DeviceTaints: true, PartitionableDevices: true, PrioritizedList: true}

// stock is the cluster's devices, whoever has them. It never changes.
type stock struct {
	classes        map[string]*class
	classesVersion string
	// local has, by node, the slices of each pool that has one on it. remote has the rest.
	local  map[string][]*resourcev1.ResourceSlice
	remote []*resourcev1.ResourceSlice
}

type class struct {
	*resourcev1.DeviceClass
	// devices are by node, for those that are on one.
	devices map[string][]structured.DeviceID
	// remote says that some are not on one node, and scope is then the label that says where they reach.
	// shared says that some can be given to several claims.
	remote, shared bool
	scope          string
}

// counted reports whether a node's room for the class is the number of its devices.
func (c *class) counted() bool { return !c.remote && !c.shared }

// version changes whenever any of the objects does, and not with their order.
func version[T metav1.Object](objects []T) string {
	var sum uint64
	for _, o := range objects {
		h := fnv.New64a()
		_, _ = h.Write([]byte(string(o.GetUID()) + o.GetName() + o.GetResourceVersion())) // a hash has no error to give
		sum += h.Sum64()
	}
	return fmt.Sprintf("%x.", sum)
}

func (r *Reader) stock() *stock {
	classes, all := r.DeviceClasses.All(), r.Slices.All()
	classesVersion := version(classes)
	r.mu.Lock()
	defer r.mu.Unlock()
	if now := classesVersion + version(all); now != r.stockVersion {
		r.stockVersion, r.lastStock = now, r.takeStock(classes, classesVersion, all)
	}
	return r.lastStock
}

func (r *Reader) takeStock(classes []*resourcev1.DeviceClass, classesVersion string, all []*resourcev1.ResourceSlice) *stock {
	s := &stock{classes: map[string]*class{}, classesVersion: classesVersion, local: map[string][]*resourcev1.ResourceSlice{}}
	for _, c := range classes {
		s.classes[c.Name] = &class{DeviceClass: c, devices: map[string][]structured.DeviceID{}}
	}
	for _, pool := range pools(all) {
		nodes := sets.New[string]()
		for _, slice := range pool {
			nodes.Insert(ptr.Deref(slice.Spec.NodeName, ""))
			for _, c := range s.classes {
				c.add(slice, remember(r, "class "+c.Name+classesVersion+version([]*resourcev1.ResourceSlice{slice}), func() []*resourcev1.Device { return r.matching(c, slice) }))
			}
		}
		if nodes.Has("") {
			s.remote = append(s.remote, pool...)
			continue
		}
		for node := range nodes {
			s.local[node] = append(s.local[node], pool...)
		}
	}
	return s
}

// pools are in the order of their first slices' names, and have only their newest generation.
func pools(all []*resourcev1.ResourceSlice) (pools [][]*resourcev1.ResourceSlice) {
	index := map[[2]string]int{}
	for _, slice := range byName(all) {
		name := [2]string{slice.Spec.Driver, slice.Spec.Pool.Name}
		if i, known := index[name]; !known {
			index[name], pools = len(pools), append(pools, []*resourcev1.ResourceSlice{slice})
		} else if newest := pools[i][0].Spec.Pool.Generation; slice.Spec.Pool.Generation > newest {
			pools[i] = []*resourcev1.ResourceSlice{slice}
		} else if slice.Spec.Pool.Generation == newest {
			pools[i] = append(pools[i], slice)
		}
	}
	return pools
}

// matching takes a selector that fails as not matching. The allocator reports it.
func (r *Reader) matching(c *class, slice *resourcev1.ResourceSlice) (devices []*resourcev1.Device) {
	for i := range slice.Spec.Devices {
		d := &slice.Spec.Devices[i]
		if !slices.ContainsFunc(c.Spec.Selectors, func(selector resourcev1.DeviceSelector) bool {
			if selector.CEL == nil {
				return true
			}
			program := r.selectors().GetOrCompile(selector.CEL.Expression)
			if program.Error != nil {
				return true
			}
			matches, _, err := program.DeviceMatches(context.Background(), cel.Device{
				Driver: slice.Spec.Driver, AllowMultipleAllocations: d.AllowMultipleAllocations, Attributes: d.Attributes, Capacity: d.Capacity,
			})
			return err != nil || !matches
		}) {
			devices = append(devices, d)
		}
	}
	return devices
}

func (c *class) add(slice *resourcev1.ResourceSlice, devices []*resourcev1.Device) {
	for _, d := range devices {
		c.shared = c.shared || ptr.Deref(d.AllowMultipleAllocations, false)
		if node := slice.Spec.NodeName; node != nil {
			c.devices[*node] = append(c.devices[*node], structured.MakeDeviceID(slice.Spec.Driver, slice.Spec.Pool.Name, d.Name))
			continue
		}
		c.remote = true
		if d.NodeName != nil {
			c.scope = corev1.LabelHostname
		} else if c.scope == "" {
			c.scope = scopeOf(slice.Spec.NodeSelector) + scopeOf(d.NodeSelector) // only one is set
		}
	}
}

// List and Get are for the allocator.
func (s *stock) List() (classes []*resourcev1.DeviceClass, err error) {
	for _, c := range s.classes {
		classes = append(classes, c.DeviceClass)
	}
	return classes, nil
}

func (s *stock) Get(name string) (*resourcev1.DeviceClass, error) {
	if c := s.classes[name]; c != nil {
		return c.DeviceClass, nil
	}
	return nil, fmt.Errorf("there is no DeviceClass %s", name)
}

// view is the same for two nodes that reach just the same devices.
func (s *stock) view(node *corev1.Node) string {
	view := s.classesVersion + version(s.local[node.Name])
	reached := slices.DeleteFunc(slices.Clone(s.remote), func(slice *resourcev1.ResourceSlice) bool {
		if ptr.Deref(slice.Spec.PerDeviceNodeSelection, false) {
			view += string(node.UID) + node.ResourceVersion
			return false
		}
		reaches, _ := structured.NodeMatches(features, node, ptr.Deref(slice.Spec.NodeName, ""), ptr.Deref(slice.Spec.AllNodes, false), slice.Spec.NodeSelector)
		return !reaches
	})
	return view + version(reached)
}

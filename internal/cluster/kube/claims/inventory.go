package claims

import (
	"fmt"
	"hash/fnv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/dynamic-resource-allocation/structured"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
)

// inventory is a snapshot of the cluster's devices, whether or not they are allocated. It never changes.
type inventory struct {
	classes        deviceClasses
	classesVersion string
	// localSlices has, for each node, all the slices of each device pool that has a slice on the node.
	localSlices map[string][]*resourcev1.ResourceSlice
	// remoteSlices has all the slices of each device pool that has a slice which names no node.
	remoteSlices []*resourcev1.ResourceSlice
}

// inventory returns the current snapshot. It builds a new snapshot only if a class, a slice or a taint rule has changed.
func (r *Reader) inventory() *inventory {
	classes := r.objects.DeviceClasses.All()
	resourceSlices := r.objects.Slices.All()
	rules := r.objects.TaintRules.All()
	version := versionOf(classes...) + versionOf(resourceSlices...) + versionOf(rules...)
	return r.lastInventory.get(version, func() *inventory { return r.buildInventory(classes, withTaints(resourceSlices, rules)) })
}

// versionOf changes whenever any of the objects does. It does not depend on their order.
func versionOf[T metav1.Object](objects ...T) string {
	var sum uint64
	for _, object := range objects {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(string(object.GetUID()) + object.GetName() + object.GetResourceVersion())) // A hash never fails.
		sum += hash.Sum64()
	}
	return fmt.Sprintf("%x.", sum)
}

func (r *Reader) buildInventory(classes []*resourcev1.DeviceClass, resourceSlices []*resourcev1.ResourceSlice) *inventory {
	inv := &inventory{
		classes:        deviceClasses{},
		classesVersion: versionOf(classes...),
		localSlices:    map[string][]*resourcev1.ResourceSlice{},
	}
	for _, class := range classes {
		inv.classes[class.Name] = newDeviceClass(class)
	}
	for resource, class := range backingClassesAmong(classes) {
		if !isImplicit(resource) {
			inv.classes[class].extendedResource = resource
		}
	}
	for _, pool := range groupByPool(resourceSlices) {
		inv.addPool(pool)
		for _, slice := range pool {
			for _, class := range inv.classes {
				key := "class " + class.Name + inv.classesVersion + versionOf(slice)
				devices := memoize(r.memo, key, func() []*resourcev1.Device { return class.matchingDevices(slice, r.celCache) })
				class.addDevices(slice, devices)
			}
		}
	}
	return inv
}

func (inv *inventory) addPool(pool []*resourcev1.ResourceSlice) {
	nodeNames := sets.New[string]()
	for _, slice := range pool {
		nodeNames.Insert(ptr.Deref(slice.Spec.NodeName, ""))
	}
	if nodeNames.Has("") {
		inv.remoteSlices = append(inv.remoteSlices, pool...)
		return
	}
	for name := range nodeNames {
		inv.localSlices[name] = append(inv.localSlices[name], pool...)
	}
}

// devicePoolID identifies a driver's pool of devices, which is unrelated to Muster's pools of nodes.
type devicePoolID struct{ driver, name string }

func devicePoolOf(slice *resourcev1.ResourceSlice) devicePoolID {
	return devicePoolID{driver: slice.Spec.Driver, name: slice.Spec.Pool.Name}
}

// groupByPool keeps only the slices of each pool's newest generation. The pools are in the order of their first slices' names.
func groupByPool(resourceSlices []*resourcev1.ResourceSlice) [][]*resourcev1.ResourceSlice {
	var pools [][]*resourcev1.ResourceSlice
	indexOf := map[devicePoolID]int{}
	for _, slice := range cache.SortedByName(resourceSlices) {
		i, known := indexOf[devicePoolOf(slice)]
		if !known {
			indexOf[devicePoolOf(slice)] = len(pools)
			pools = append(pools, []*resourcev1.ResourceSlice{slice})
			continue
		}
		newest := pools[i][0].Spec.Pool.Generation
		switch generation := slice.Spec.Pool.Generation; {
		case generation > newest:
			pools[i] = []*resourcev1.ResourceSlice{slice}
		case generation == newest:
			pools[i] = append(pools[i], slice)
		}
	}
	return pools
}

// devicesKey is the same for two nodes that can use exactly the same devices, so that one search serves both.
func (inv *inventory) devicesKey(node *corev1.Node) string {
	var key strings.Builder
	key.WriteString(inv.classesVersion + versionOf(inv.localSlices[node.Name]...))
	var usable []*resourcev1.ResourceSlice
	for _, slice := range inv.remoteSlices {
		spec := &slice.Spec
		if ptr.Deref(spec.PerDeviceNodeSelection, false) {
			// Each device has its own selector, so the node is not compared with any other.
			key.WriteString(string(node.UID) + node.ResourceVersion)
			usable = append(usable, slice)
			continue
		}
		matches, _ := structured.NodeMatches(features, node, ptr.Deref(spec.NodeName, ""), ptr.Deref(spec.AllNodes, false), spec.NodeSelector)
		if matches {
			usable = append(usable, slice)
		}
	}
	key.WriteString(versionOf(usable...))
	return key.String()
}

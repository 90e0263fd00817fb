package claims

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// unknownStorage is the total of a capacity that states only its largest volume.
const unknownStorage = 1 << 50

// storageCapacity is a CSIStorageCapacity that some node may be able to use.
type storageCapacity struct {
	*storagev1.CSIStorageCapacity
	selector labels.Selector
	// total is for all new volumes together, and largestVolume for any one. Both are in bytes.
	total, largestVolume int64
}

// newStorageCapacity returns nil for a capacity that is of no use to any node.
func newStorageCapacity(object *storagev1.CSIStorageCapacity) *storageCapacity {
	selector, err := metav1.LabelSelectorAsSelector(object.NodeTopology)
	if err != nil || object.NodeTopology == nil {
		return nil
	}
	c := &storageCapacity{CSIStorageCapacity: object, selector: selector, total: unknownStorage}
	if object.Capacity != nil {
		c.total = object.Capacity.Value()
		c.largestVolume = c.total
	}
	// As in kube-scheduler, this figure wins. A driver that provisions thinly may promise more than its capacity.
	if object.MaximumVolumeSize != nil {
		c.largestVolume = object.MaximumVolumeSize.Value()
		c.total = max(c.total, c.largestVolume)
	}
	if c.largestVolume <= 0 {
		return nil
	}
	return c
}

// storage is a snapshot of the cluster's storage capacities. It never changes.
type storage struct {
	// byClass has each class's capacities in the order of their names.
	byClass map[string][]*storageCapacity
	// largestVolume is by class.
	largestVolume map[string]int64
	// A capacity is listed under the rarest label that it requires, or else as unindexed.
	// So a node is not tested against the capacity of every other node.
	byLabel   map[nodeLabel][]*storageCapacity
	unindexed []*storageCapacity
}

type nodeLabel struct{ key, value string }

func (r *Reader) storage() *storage {
	objects := r.objects.StorageCapacities.All()
	return r.lastStorage.get(versionOf(objects...), func() *storage { return newStorage(objects) })
}

func newStorage(objects []*storagev1.CSIStorageCapacity) *storage {
	s := &storage{byClass: map[string][]*storageCapacity{}, largestVolume: map[string]int64{}, byLabel: map[nodeLabel][]*storageCapacity{}}
	var all []*storageCapacity
	uses := map[nodeLabel]int{}
	for _, object := range cache.SortedByName(objects) {
		c := newStorageCapacity(object)
		if c == nil {
			continue
		}
		all = append(all, c)
		for key, value := range c.NodeTopology.MatchLabels {
			uses[nodeLabel{key, value}]++
		}
	}
	for _, c := range all {
		s.add(c, uses)
	}
	return s
}

func (s *storage) add(c *storageCapacity, uses map[nodeLabel]int) {
	class := c.StorageClassName
	s.byClass[class] = append(s.byClass[class], c)
	s.largestVolume[class] = max(s.largestVolume[class], c.largestVolume)
	var required []nodeLabel
	for key, value := range c.NodeTopology.MatchLabels {
		required = append(required, nodeLabel{key, value})
	}
	if len(required) == 0 {
		s.unindexed = append(s.unindexed, c)
		return
	}
	rarest := slices.MinFunc(required, func(a, b nodeLabel) int { return uses[a] - uses[b] })
	s.byLabel[rarest] = append(s.byLabel[rarest], c)
}

// usableOn returns the capacities, of every class, that a node can use.
func (s *storage) usableOn(node *corev1.Node) []*storageCapacity {
	candidates := slices.Clone(s.unindexed)
	for key, value := range node.Labels {
		candidates = append(candidates, s.byLabel[nodeLabel{key, value}]...)
	}
	return slices.DeleteFunc(candidates, func(c *storageCapacity) bool { return !c.selector.Matches(labels.Set(node.Labels)) })
}

// offerOn gives a node the largest capacity of each class that it can use.
func (s *storage) offerOn(node *corev1.Node) model.Resources {
	if len(s.byClass) == 0 {
		return nil
	}
	offer := model.Resources{}
	for _, c := range s.usableOn(node) {
		resource := model.NewStoragePrefix + c.StorageClassName
		offer[resource] = max(offer[resource], c.total)
	}
	return offer
}

// nodesByCapacity returns those of the nodes that can use each of a class's capacities.
func (s *storage) nodesByCapacity(class string, nodes []*corev1.Node) map[*storageCapacity][]*corev1.Node {
	byCapacity := map[*storageCapacity][]*corev1.Node{}
	for _, node := range nodes {
		for _, c := range s.usableOn(node) {
			if c.StorageClassName == class {
				byCapacity[c] = append(byCapacity[c], node)
			}
		}
	}
	return byCapacity
}

// reportsCapacity reports whether a class's volumes may be made only where its driver says that there is room.
func (r *Reader) reportsCapacity(class *storagev1.StorageClass) bool {
	driver := r.objects.CSIDrivers.Get("", class.Provisioner)
	return driver != nil && ptr.Deref(driver.Spec.StorageCapacity, false)
}

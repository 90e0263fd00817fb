package claims

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Cache has the objects of one resource, which must not be changed.
type Cache[T any] interface {
	// Get returns nil if there is no such object.
	Get(namespace, name string) T
	All() []T
}

// Objects has every object that claims depend on.
type Objects struct {
	Nodes             Cache[*corev1.Node]
	VolumeClaims      Cache[*corev1.PersistentVolumeClaim]
	Volumes           Cache[*corev1.PersistentVolume]
	StorageClasses    Cache[*storagev1.StorageClass]
	DeviceClasses     Cache[*resourcev1.DeviceClass]
	Slices            Cache[*resourcev1.ResourceSlice]
	ResourceClaims    Cache[*resourcev1.ResourceClaim]
	Templates         Cache[*resourcev1.ResourceClaimTemplate]
	TaintRules        Cache[*resourcev1.DeviceTaintRule]
	CSINodes          Cache[*storagev1.CSINode]
	CSIDrivers        Cache[*storagev1.CSIDriver]
	StorageCapacities Cache[*storagev1.CSIStorageCapacity]
	Indexes           Indexes
	Rights            Rights
	// PodGroup returns the Pod's scheduling.k8s.io group, or nil.
	PodGroup func(*corev1.Pod) *schedulingv1beta1.PodGroup
	// Covers reports whether Muster works in a namespace.
	Covers func(namespace string) bool
}

// Indexes says where volumes are in use. The cache's methods of the same names describe these.
type Indexes interface {
	NodeHeldBy(pod *corev1.Pod) string
	PodsHoldingNode(node string) []*corev1.Pod
	PodsHoldingVolumeClaim(namespace, name string) []*corev1.Pod
	AttachmentsOnNode(node string) []*storagev1.VolumeAttachment
	MemberJustLeft(node, namespace, claim string) bool
	LimitedDrivers() []string
}

// Rights returns an error for objects that the cluster has, but does not let Muster read.
type Rights interface {
	CheckDeviceRights() error
	CheckVolumeRights() error
}

const (
	memoSize          = 1 << 20
	compiledSelectors = 1024
)

// Reader answers questions about claims. It is safe for concurrent use.
type Reader struct {
	objects Objects
	// celCache returns the compiled device selectors. It is made on first use.
	celCache func() *cel.Cache
	// memo keeps results that are costly to compute. Each key names everything that its result depends on.
	memo *lru.Cache

	lastInventory snapshot[*inventory]
	lastStorage   snapshot[*storage]
}

// snapshot keeps the last of a series of values that are costly to build.
type snapshot[T any] struct {
	mu      sync.Mutex
	version string
	value   T
}

// get builds a new value only if the version, which must not be empty, has changed.
func (s *snapshot[T]) get(version string, build func() T) T {
	s.mu.Lock()
	defer s.mu.Unlock()
	if version != s.version {
		s.value = build()
		s.version = version
	}
	return s.value
}

// NewReader returns a Reader of those objects.
func NewReader(objects Objects) *Reader {
	return &Reader{
		objects: objects,
		memo:    lru.New(memoSize),
		celCache: sync.OnceValue(func() *cel.Cache {
			return cel.NewCache(compiledSelectors, cel.Features{EnableConsumableCapacity: features.ConsumableCapacity})
		}),
	}
}

func memoize[T any](memo *lru.Cache, key string, compute func() T) T {
	if known, ok := memo.Get(key); ok {
		return known.(T)
	}
	value := compute()
	memo.Add(key, value)
	return value
}

// digest is a short hash of API objects.
func digest(parts ...any) string {
	data, _ := json.Marshal(parts) // API objects always encode.
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

// Member stands for Count members that have the same Pod spec and role. Its Pod has no UID if those Pods are yet to be created.
type Member struct {
	Pod   *corev1.Pod
	Role  *model.Role
	Count int
}

// Resolve adds to each member's role what its Pod's claims ask of a node. The members must be of one gang,
// with the needed members first. The devices of a shared claim are requested by the first member that uses it.
func (r *Reader) Resolve(members []Member) {
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.Role.Needs.Claims })
	if len(members) == 0 {
		return
	}
	r.resolveVolumes(members)
	r.resolveDevices(members)
}

// waitFor keeps the member from being placed, with a message that says why. Only the first message is kept.
func (m Member) waitFor(format string, args ...any) {
	m.Role.Needs.Awaited = cmp.Or(m.Role.Needs.Awaited, fmt.Sprintf(format, args...))
}

// standsForSeveral reports whether the member may have more than one Pod. Count leaves out a submitted role's extras.
func (m Member) standsForSeveral() bool { return max(m.Count, m.Role.Count) > 1 }

// request adds to the member's requests. The role's own map may be shared with other roles, so the sum goes into a new map.
func (m Member) request(more model.Resources, times int) {
	requests := model.Resources{}
	requests.Add(m.Role.Needs.Requests, 1)
	requests.Add(more, times)
	maps.DeleteFunc(requests, isNotPositive)
	m.Role.Needs.Requests = requests
}

// keepTogether puts members into a group that lasts until they have what they share.
func keepTogether(members []Member, name, label string) {
	group := model.Group{Name: name, Label: label, UntilAllocated: true}
	for _, m := range members {
		if !slices.Contains(m.Role.Groups, group) {
			m.Role.Groups = append(m.Role.Groups, group)
		}
	}
}

// restrictTo limits the member to the nodes that a selector matches. A nil selector matches all nodes.
func (m Member) restrictTo(selector *corev1.NodeSelector) {
	if selector == nil {
		return
	}
	needs := &m.Role.Needs
	isSame := func(other corev1.NodeSelector) bool { return other.String() == selector.String() }
	if !slices.ContainsFunc(needs.Access, isSame) {
		needs.Access = append(needs.Access, *selector)
	}
}

package claims

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	"k8s.io/dynamic-resource-allocation/cel"
	"k8s.io/utils/lru"

	"github.com/muster-scheduler/muster/internal/core/model"
)

// Cache has one resource's objects, which must not be changed.
type Cache[T any] interface {
	// Get returns nil if there is no such object.
	Get(namespace, name string) T
	All() []T
}

// Objects is a cluster's content.
type Objects struct {
	Nodes          Cache[*corev1.Node]
	VolumeClaims   Cache[*corev1.PersistentVolumeClaim]
	Volumes        Cache[*corev1.PersistentVolume]
	StorageClasses Cache[*storagev1.StorageClass]
	DeviceClasses  Cache[*resourcev1.DeviceClass]
	Slices         Cache[*resourcev1.ResourceSlice]
	ResourceClaims Cache[*resourcev1.ResourceClaim]
	Templates      Cache[*resourcev1.ResourceClaimTemplate]
	// PodGroup is the Pod's scheduling.k8s.io group, or nil.
	PodGroup func(*corev1.Pod) *schedulingv1beta1.PodGroup
	// Covers reports whether Muster works in a namespace.
	Covers func(namespace string) bool
}

// Reader is safe for concurrent use.
type Reader struct {
	Objects
	selectors func() *cel.Cache
	// memo keeps what is costly to work out, under keys that name all that it depends on.
	memo *lru.Cache

	mu           sync.Mutex
	lastStock    *stock
	stockVersion string
}

// NewReader calls nothing.
func NewReader(objects Objects) *Reader {
	return &Reader{Objects: objects, memo: lru.New(1 << 20), selectors: sync.OnceValue(func() *cel.Cache {
		return cel.NewCache(1024, cel.Features{EnableConsumableCapacity: features.ConsumableCapacity})
	})}
}

func remember[T any](r *Reader, key string, work func() T) T {
	if known, ok := r.memo.Get(key); ok {
		return known.(T)
	}
	value := work()
	r.memo.Add(key, value)
	return value
}

// Member is some members that are alike. A Pod with no UID stands for those that are yet to be made.
type Member struct {
	Pod   *corev1.Pod
	Role  *model.Role
	Count int
}

// Resolve adds to each role what its Pod's claims ask. The members are a gang's, the needed
// ones first. A claim that several share is asked for by the first.
func (r *Reader) Resolve(members []Member) {
	members = slices.DeleteFunc(slices.Clone(members), func(m Member) bool { return !m.Role.Needs.Claims })
	r.resolveVolumes(members)
	if slices.ContainsFunc(members, func(m Member) bool { return len(m.Pod.Spec.ResourceClaims) > 0 }) {
		r.resolveDevices(members)
	}
}

func (m Member) await(format string, args ...any) {
	m.Role.Needs.Awaited = cmp.Or(m.Role.Needs.Awaited, fmt.Sprintf(format, args...))
}

// limit takes nil for all nodes.
func (m Member) limit(nodes *corev1.NodeSelector) {
	if needs := &m.Role.Needs; nodes != nil && !slices.ContainsFunc(needs.Access, func(other corev1.NodeSelector) bool { return other.String() == nodes.String() }) {
		needs.Access = append(needs.Access, *nodes)
	}
}

// Reaches takes nil for all nodes.
func Reaches(node *corev1.Node, nodes *corev1.NodeSelector) bool {
	if nodes == nil {
		return true
	}
	matches, _ := nodeaffinity.NewLazyErrorNodeSelector(nodes).Match(node) // one that does not parse matches none
	return matches
}

func onNode(name string) *corev1.NodeSelector {
	return &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{{
		MatchFields: []corev1.NodeSelectorRequirement{{Key: metav1.ObjectNameField, Operator: corev1.NodeSelectorOpIn, Values: []string{name}}},
	}}}
}

// scopeOf is the label whose value a selector picks its nodes by, or "" if it picks them in another way.
func scopeOf(nodes *corev1.NodeSelector) string {
	if nodes == nil || len(nodes.NodeSelectorTerms) != 1 {
		return ""
	}
	term := nodes.NodeSelectorTerms[0]
	if len(term.MatchFields) > 0 {
		return corev1.LabelHostname
	}
	for _, e := range term.MatchExpressions {
		if e.Operator == corev1.NodeSelectorOpIn && len(e.Values) == 1 {
			return e.Key
		}
	}
	return ""
}

func digest(parts ...any) string {
	data, _ := json.Marshal(parts) // they came as JSON or protobuf
	sum := sha256.Sum256(data)
	return fmt.Sprintf("%x", sum[:8])
}

func byName[T metav1.Object](list []T) []T {
	return slices.SortedFunc(slices.Values(list), func(a, b T) int { return cmp.Compare(a.GetName(), b.GetName()) })
}

package model

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources are amounts by name: thousandths for CPU, whole units for the rest.
type Resources map[string]int64

// Devices and volumes are counted as resources, with these prefixes to their names.
const (
	// DevicePrefix is followed by a DeviceClass's name. The resource counts the devices of that class.
	DevicePrefix = "devices.muster.dev/"
	// ClaimCapacityPrefix marks a resource that only limits placement: it is no part of a share, and is in no table.
	// If the digest of a resource claim's spec follows, the resource counts how many such claims a node can meet.
	ClaimCapacityPrefix = "claims.muster.dev/"
	// AttachPrefix is followed by a CSI driver's name. The resource counts the driver's volumes on a node.
	AttachPrefix = ClaimCapacityPrefix + "attach/"
	// NewStoragePrefix is followed by a StorageClass's name. The resource is the bytes that the class can still provision.
	// A gang books it only until it is bound, since the driver then reports that much less.
	NewStoragePrefix = ClaimCapacityPrefix + "storage/"
)

// IsNewStorage reports whether a resource's name has [NewStoragePrefix].
func IsNewStorage(name string) bool { return strings.HasPrefix(name, NewStoragePrefix) }

// IsClaimCapacity reports whether a resource's name has [ClaimCapacityPrefix].
func IsClaimCapacity(name string) bool { return strings.HasPrefix(name, ClaimCapacityPrefix) }

// IsDevice reports whether a resource stands for claims, and is no request of a Pod's.
func IsDevice(name string) bool {
	return IsClaimCapacity(name) || strings.HasPrefix(name, DevicePrefix)
}

// IsExtended reports whether a resource is one that only some nodes have, such as a GPU or a class of devices.
func IsExtended(name string) bool {
	isStandard := name == string(corev1.ResourceCPU) || name == string(corev1.ResourcePods) || InBytes(name)
	return !isStandard && !IsClaimCapacity(name)
}

// ResourcesOf converts Kubernetes quantities, rounding up and dropping zeros.
func ResourcesOf(list corev1.ResourceList) Resources {
	r := Resources{}
	for name, q := range list {
		if !q.IsZero() {
			r[string(name)] = Amount(name, q)
		}
	}
	return r
}

// Amount converts one quantity of the named resource.
func Amount(name corev1.ResourceName, q resource.Quantity) int64 {
	if name == corev1.ResourceCPU {
		return q.MilliValue()
	}
	return q.Value()
}

// Add adds n times other to r.
func (r Resources) Add(other Resources, n int) {
	for name, amount := range other {
		r[name] += amount * int64(n)
	}
}

// Quantities writes each amount as Kubernetes does.
func (r Resources) Quantities() map[string]string {
	out := make(map[string]string, len(r))
	for name, amount := range r {
		if !IsClaimCapacity(name) {
			out[name] = Quantity(name, amount)
		}
	}
	return out
}

// String reads like "500m cpu, 1Gi memory".
func (r Resources) String() string {
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !IsClaimCapacity(name) {
			parts = append(parts, Quantity(name, r[name])+" "+name)
		}
	}
	return strings.Join(parts, ", ")
}

// DescribeClaims has a phrase for each kind of request that [Resources.String] leaves out.
func (r Resources) DescribeClaims() []string {
	var phrases []string
	for _, name := range slices.Sorted(maps.Keys(r)) {
		switch {
		case strings.HasPrefix(name, AttachPrefix):
			phrases = append(phrases, fmt.Sprintf("%d of its node's attachments for %s", r[name], strings.TrimPrefix(name, AttachPrefix)))
		case IsNewStorage(name):
			size := Quantity(string(corev1.ResourceMemory), r[name])
			phrases = append(phrases, size+" of new volumes of the class "+strings.TrimPrefix(name, NewStoragePrefix))
		case IsClaimCapacity(name):
			phrases = append(phrases, "devices that suit its resource claims")
		}
	}
	return slices.Compact(phrases)
}

// Quantity writes an amount of the named resource as Kubernetes does.
func Quantity(name string, amount int64) string {
	switch {
	case name == string(corev1.ResourceCPU):
		return resource.NewMilliQuantity(amount, resource.DecimalSI).String()
	case InBytes(name) && amount%1024 == 0:
		return resource.NewQuantity(amount, resource.BinarySI).String()
	}
	return resource.NewQuantity(amount, resource.DecimalSI).String()
}

// InBytes reports whether the named resource is measured in bytes.
func InBytes(name string) bool {
	return name == string(corev1.ResourceMemory) || name == string(corev1.ResourceEphemeralStorage) ||
		strings.HasPrefix(name, corev1.ResourceHugePagesPrefix)
}

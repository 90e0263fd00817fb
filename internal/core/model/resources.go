package model

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Resources are amounts by name: thousandths for CPU, whole units for the rest.
type Resources map[string]int64

// The devices of resource claims are counted as resources, with these prefixes to their names.
const (
	// DevicePrefix is followed by a DeviceClass's name. The resource counts the devices of that class.
	DevicePrefix = "devices.muster.dev/"
	// ClaimCapacityPrefix is followed by a digest of a resource claim's spec. The resource counts how many
	// such claims a node can meet. It only limits placement: it is no part of a share, and is never shown.
	ClaimCapacityPrefix = "claims.muster.dev/"
)

// IsClaimCapacity reports whether a resource's name has [ClaimCapacityPrefix].
func IsClaimCapacity(name string) bool { return strings.HasPrefix(name, ClaimCapacityPrefix) }

// IsDevice reports whether a resource stands for resource claims, and is no request of a Pod's.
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

package claims

import (
	"slices"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
)

// withTaints returns the slices as the allocator must see them: with the rules' taints on the devices that the rules select.
func withTaints(resourceSlices []*resourcev1.ResourceSlice, rules []*resourcev1.DeviceTaintRule) []*resourcev1.ResourceSlice {
	rules = cache.SortedByName(rules)
	tainted := slices.Clone(resourceSlices)
	for i := range tainted {
		for _, rule := range rules {
			if selectsSlice(rule.Spec.DeviceSelector, tainted[i]) {
				tainted[i] = withTaint(tainted[i], rule)
			}
		}
	}
	return tainted
}

// selectsSlice reports whether a selector may select any of a slice's devices. A nil selector selects none, and an empty one all.
func selectsSlice(selector *resourcev1.DeviceTaintSelector, slice *resourcev1.ResourceSlice) bool {
	return selector != nil && isUnsetOr(selector.Driver, slice.Spec.Driver) && isUnsetOr(selector.Pool, slice.Spec.Pool.Name)
}

func isUnsetOr(field *string, value string) bool { return ptr.Deref(field, value) == value }

// withTaint returns a copy of the slice. The copy has a version of its own, since results are remembered by versions.
func withTaint(slice *resourcev1.ResourceSlice, rule *resourcev1.DeviceTaintRule) *resourcev1.ResourceSlice {
	slice = slice.DeepCopy()
	slice.ResourceVersion += "+" + versionOf(rule)
	for i := range slice.Spec.Devices {
		if device := &slice.Spec.Devices[i]; isUnsetOr(rule.Spec.DeviceSelector.Device, device.Name) {
			device.Taints = append(device.Taints, rule.Spec.Taint)
		}
	}
	return slice
}

// isHard reports whether a taint keeps its device from a request that does not tolerate it.
func isHard(taint resourcev1.DeviceTaint) bool {
	return taint.Effect == resourcev1.DeviceTaintEffectNoSchedule || taint.Effect == resourcev1.DeviceTaintEffectNoExecute
}

// mayGiveTainted reports whether a request with these tolerations may get one of the class's tainted devices.
func (c *deviceClass) mayGiveTainted(tolerations []resourcev1.DeviceToleration) bool {
	for taint := range c.taints {
		tolerates := func(toleration resourcev1.DeviceToleration) bool {
			return resourceclaim.ToleratesTaint(toleration, taint)
		}
		if slices.ContainsFunc(tolerations, tolerates) {
			return true
		}
	}
	return false
}

package prebind

import (
	"cmp"
	"fmt"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// checkBindingConditions returns [cluster.NotReady] until the drivers have readied each device that says it
// needs that, such as one on a fabric. A device that has failed is a lost race, since another may do.
func checkBindingConditions(updates []*claimUpdate) error {
	var notReady error
	for _, update := range updates {
		for _, device := range update.allocation().Devices.Results {
			what := fmt.Sprintf("the device %s/%s of its resource claim %s", device.Pool, device.Device, update.claim.Name)
			conditions := conditionsOf(update.claim, device)
			if failure := firstTrue(conditions, device.BindingFailureConditions); failure != nil {
				return lostRace(update.claimants[0], fmt.Sprintf("%s has the condition %s: %s", what, failure.Type, failure.Message))
			}
			if missing := firstNotTrue(conditions, device.BindingConditions); missing != "" {
				notReady = cmp.Or[error](notReady, cluster.NotReady(what+" does not yet have the condition "+missing))
			}
		}
	}
	return notReady
}

func conditionsOf(claim *resourcev1.ResourceClaim, device resourcev1.DeviceRequestAllocationResult) []metav1.Condition {
	for _, status := range claim.Status.Devices {
		sameShare := status.ShareID == nil || *status.ShareID == string(ptr.Deref(device.ShareID, ""))
		if status.Driver == device.Driver && status.Pool == device.Pool && status.Device == device.Device && sameShare {
			return status.Conditions
		}
	}
	return nil
}

func firstTrue(conditions []metav1.Condition, types []string) *metav1.Condition {
	for _, conditionType := range types {
		if meta.IsStatusConditionTrue(conditions, conditionType) {
			return meta.FindStatusCondition(conditions, conditionType)
		}
	}
	return nil
}

func firstNotTrue(conditions []metav1.Condition, types []string) string {
	for _, conditionType := range types {
		if !meta.IsStatusConditionTrue(conditions, conditionType) {
			return conditionType
		}
	}
	return ""
}

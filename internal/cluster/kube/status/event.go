package status

import (
	"cmp"
	"crypto/sha256"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
)

// These are the reasons of Muster's Events.
const (
	reasonWaiting     = "GangWaiting"
	reasonInvalid     = "GangInvalid"
	reasonFailed      = "GangFailed"
	reasonOverdue     = "GangOverdue"
	reasonNotMarked   = "DisruptionNotMarked"
	reasonLeftRunning = "LeftRunning"

	// These three are kube-scheduler's, which tools know.
	reasonUnschedulable = "FailedScheduling"
	reasonScheduled     = "Scheduled"
	reasonPreempted     = "Preempted"
)

// sunkReasons are used on a Slurm pool, for people and tools that know SUNK.
var sunkReasons = map[string]string{reasonWaiting: "SunkGangWaiting", reasonInvalid: "SunkGangValidationFailed"}

// event is the content of a Kubernetes Event. The zero event means that there is nothing to report.
type event struct {
	eventType, reason, message string
	// summary, if it is set, replaces the message when Muster decides whether the Event is a repeat.
	summary string
}

func normal(reason, format string, args ...any) event {
	return event{eventType: corev1.EventTypeNormal, reason: reason, message: fmt.Sprintf(format, args...)}
}

func warning(reason, format string, args ...any) event {
	return event{eventType: corev1.EventTypeWarning, reason: reason, message: fmt.Sprintf(format, args...)}
}

func (e event) isEmpty() bool { return e.reason == "" }

// key is the same for two Events if the second is a repeat of the first.
func (e event) key(object types.UID, within scope) [sha256.Size]byte {
	return digest(object, within, e.reason, cmp.Or(e.summary, e.message))
}

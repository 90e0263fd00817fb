package workload

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// Finding is something about a workload that its author should know.
type Finding struct {
	Code Code
	// Path is that of a field in Pod, if Pod is set, and otherwise of a field in the reading's Subject.
	Pod           *corev1.Pod
	Path, Message string
}

// Code classifies a finding.
type Code string

// The codes.
const (
	Invalid        Code = "invalid"         // a fault
	NeverComplete  Code = "never-complete"  // the gang's minimum will never be present
	Unsupported    Code = "unsupported"     // a hard constraint that Muster cannot honour
	MembersMissing Code = "members-missing" // more Pods would complete the gang
	PinnedCPU      Code = "pinned-cpu"      // the kubelet would pin cores, which is a fault on a Slurm pool
	Ignored        Code = "ignored"         // a setting that has no effect
)

// addFinding records a finding, with no effect on the gang.
func (b *builder) addFinding(finding Finding) { b.Findings = append(b.Findings, finding) }

// addObstacle records a finding that keeps the gang waiting. The roster names the first obstacle.
func (b *builder) addObstacle(finding Finding, format string, args ...any) {
	finding.Message = fmt.Sprintf(format, args...)
	b.addFinding(finding)
	b.Roster.Obstacle = cmp.Or(b.Roster.Obstacle, finding.Message)
}

// addFault records a finding that withdraws the workload. The roster's cause is the first fault.
func (b *builder) addFault(finding Finding, format string, args ...any) {
	finding.Code = cmp.Or(finding.Code, Invalid)
	finding.Message = fmt.Sprintf(format, args...)
	b.addFinding(finding)
	b.Faults = append(b.Faults, events.Fault{Path: finding.Path, Message: finding.Message})
	if len(b.Faults) > 1 {
		return
	}
	object := b.workload.Kind + " " + b.workload.Namespace + "/" + b.workload.Name
	if finding.Pod != nil {
		object = "Pod " + finding.Pod.Namespace + "/" + finding.Pod.Name
	}
	b.withdraw("%s: %s: %s", object, finding.Path, finding.Message)
}

// addFaults records faults that already have their messages.
func (b *builder) addFaults(faults []Finding) {
	for _, fault := range faults {
		b.addFault(fault, "%s", fault.Message)
	}
}

// requireNativePool keeps the gang waiting if its pool is a Slurm pool, which cannot honour the feature at the path.
func (b *builder) requireNativePool(path, feature string) {
	if b.pool.Slurm == nil {
		return
	}
	b.addObstacle(Finding{Code: Unsupported, Path: path},
		"Slurm cannot honour %s; remove it, or use a native pool. The annotation %ssegment keeps Pods close", feature, model.SunkPrefix)
}

// reportOtherScheduler reports that a Pod or template that the gang needs asks for another scheduler.
func (b *builder) reportOtherScheduler(finding Finding, podOrTemplate, schedulerName string) {
	finding.Code = NeverComplete
	message := fmt.Sprintf("%s asks for the scheduler %s, so the gang can never be complete; give every member the schedulerName %s",
		podOrTemplate, cmp.Or(schedulerName, corev1.DefaultSchedulerName), b.Config.SchedulerNames[0])
	if b.pool.Slurm != nil && b.kind.otherSchedulerIsFaultOnSlurm {
		b.addFault(finding, "%s", message)
		return
	}
	b.addObstacle(finding, "%s", message)
}

func annotationPath(key string) string { return fmt.Sprintf("metadata.annotations[%q]", key) }

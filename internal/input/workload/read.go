package workload

import (
	"cmp"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// reading is a [Reading] in the making.
type reading struct {
	Reader
	Reading
	census
	workload events.Workload
	kind     *kind
	pool     config.Pool
	// object is nil if it is gone. definer is that of whichever workload has the key now.
	object  *unstructured.Unstructured
	definer metav1.Object
	// queue is the default, where it is not the namespace.
	queue string
	// parts are the objects whose Pods it takes over, or that speak of its Pod.
	parts []*unstructured.Unstructured
	// policy is what its object asks of the gang, beyond what the Pods do.
	policy
	// expected are Pods that a controller will make only once others are bound. They have no UID.
	expected []*corev1.Pod
}

// Read works out how a workload stands. For one with no UID, the roster's cause
// says what is missing.
func (r Reader) Read(w events.Workload) Reading { return r.begin(w).read() }

func (s *reading) read() Reading {
	s.Roster.Spec = s.defaultSpec()
	if s.kind == nil {
		s.withdraw("%s is of a kind that this version of Muster does not know", s.title())
		return s.Reading
	}
	s.kind.read(s)
	if s.current() && s.Taker(KeyOf(s.workload)) != KeyOf(s.workload) {
		s.withdraw("the Pods of %s are no gang of their own", s.title())
	}
	s.Roster.Done = min(s.Roster.Done+s.unheld, s.Roster.Min)
	s.checkExists()
	if !s.Roster.Phase.Over() {
		s.checkPresence()
		s.readSpec()
	}
	if !s.Roster.Phase.Over() {
		s.listPods()
	}
	s.Waiting = append(s.Waiting, s.excluded...)
	return s.Reading
}

// begin gathers the workload's object and its Pods.
func (r Reader) begin(w events.Workload) *reading {
	s := &reading{Reader: r, workload: w, kind: kindOf(w.APIVersion, w.Kind), pool: r.Config.Pool(r.Cluster.Pool)}
	if s.kind == nil {
		return s
	}
	key := KeyOf(w)
	s.definer = r.definer(s.kind, key)
	if s.kind.byPod {
		s.object = s.kind.object(r.Objects, key)
	} else if s.current() {
		s.object, _ = s.definer.(*unstructured.Unstructured)
	}
	if o := s.object; o != nil {
		s.Subject = &corev1.ObjectReference{APIVersion: o.GetAPIVersion(), Kind: w.Kind, Namespace: w.Namespace, Name: o.GetName(), UID: o.GetUID()}
	}
	s.gather(key)
	sortByRank(s.Waiting)
	return s
}

func (s *reading) gather(key Key) {
	if s.kind == podKind {
		if pod, ok := s.definer.(*corev1.Pod); ok && s.current() {
			s.count(pod)
			if groupName(pod) != "" {
				s.parts = slices.DeleteFunc([]*unstructured.Unstructured{s.Objects.Object(nativeGroupKind.key(pod.Namespace, groupName(pod)))},
					func(o *unstructured.Unstructured) bool { return o == nil })
			}
		}
		return
	} else if s.Taker(key) != key {
		return
	}
	for _, pod := range s.Objects.Pods(key) {
		if s.owns(pod) {
			s.count(pod)
		}
	}
	if s.definer != nil && !s.current() {
		return
	}
	for _, part := range s.descendants(key, s.workload.UID, maxDepth) {
		if s.Taker(KeyOfObject(part)) == key {
			s.parts = append(s.parts, part)
			for _, pod := range s.podsOf(part) {
				s.count(pod)
			}
		}
	}
}

// current reports whether the workload is the one that has its key now.
func (s *reading) current() bool {
	return s.definer != nil && string(s.definer.GetUID()) == s.workload.UID
}

func (s *reading) owns(pod *corev1.Pod) bool {
	switch {
	case s.workload.UID != "" && s.kind.byOwner:
		return string(controller(pod).UID) == s.workload.UID
	case s.workload.UID != "" && s.kind.owns != nil:
		return s.kind.owns(s, pod)
	}
	return s.definer == nil || s.current()
}

func (s *reading) title() string {
	kind := s.workload.Kind
	if s.kind != nil && s.kind.byPod && s.kind.resource != "" {
		kind = "the leader of " + kind + " group"
	}
	return kind + " " + s.workload.Namespace + "/" + s.workload.Name
}

func (s *reading) checkExists() {
	switch {
	case s.workload.UID == "":
		s.withdraw("%s does not exist%s", s.title(), s.kind.advice)
	case s.definer != nil && !s.current():
		s.withdraw("%s was deleted, and another has its name", s.title())
	case s.definer == nil || s.definer.GetDeletionTimestamp() != nil && !s.outlivesDeletion():
		s.withdraw("%s was deleted", s.title())
	}
}

// outlivesDeletion is true of a group that a finalizer keeps until its Pods have finished.
// They cannot finish unless they are placed.
func (s *reading) outlivesDeletion() bool { return !s.kind.byOwner && !s.kind.byPod && s.live() > 0 }

// checkPresence explains missing Pods, where the Pods that exist can.
func (s *reading) checkPresence() {
	if n := len(s.gated); n > 0 {
		s.Roster.Remark = fmt.Sprintf("%d held back by scheduling gates, such as %s", n, first(s.gated).Spec.SchedulingGates[0].Name)
	}
	if len(s.foreign) > 0 && s.short() {
		pod := first(s.foreign)
		s.otherScheduler(Finding{Pod: pod, Path: "spec.schedulerName"}, "Pod "+pod.Name, pod.Spec.SchedulerName)
	}
}

// short reports whether the Pods that ask for Muster are too few, even without their gates.
func (s *reading) short() bool {
	done := max(s.Roster.Done, s.unheld)
	return done+len(s.Waiting)+len(s.gated)+len(s.bound)+len(s.expected)-s.unheld < s.Roster.Min
}

func (s *reading) ours(schedulerName string) bool {
	return slices.Contains(s.Config.SchedulerNames, cmp.Or(schedulerName, corev1.DefaultSchedulerName))
}

func (s *reading) otherScheduler(at Finding, what, schedulerName string) {
	report := s.obstruct
	if s.pool.Slurm != nil && s.workload.Kind == "LeaderWorkerSet" { // as under SUNK
		report = s.fault
	}
	at.Code = NeverComplete
	report(at, "%s asks for the scheduler %s, so the gang can never be complete; give every member the schedulerName %s",
		what, cmp.Or(schedulerName, corev1.DefaultSchedulerName), s.Config.SchedulerNames[0])
}

// together is the annotation that keeps a gang's Pods close in this pool.
func (s *reading) together(native string) string {
	if s.pool.Slurm != nil {
		return model.SunkPrefix + "segment"
	}
	return native
}

// decode reads the object into a struct of the fields that matter. It reports whether there is one to go by.
func (s *reading) decode(into any) bool { return s.decodeOther(s.object, into) }

func (s *reading) decodeOther(o *unstructured.Unstructured, into any) bool {
	if o == nil {
		return false
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(o.Object, into)
	if err != nil {
		s.fault(Finding{Path: "spec"}, "a field has the wrong type (%v); check it against the %s's schema", err, o.GetKind())
	}
	return err == nil
}

// annotation is one of the object's. GetAnnotations would copy them all.
func (s *reading) annotation(key string) string {
	value, _, _ := unstructured.NestedString(s.object.Object, "metadata", "annotations", key)
	return value
}

func (s *reading) withdraw(format string, args ...any) {
	s.Roster.Phase, s.Roster.Cause = gang.PhaseWithdrawn, fmt.Sprintf(format, args...)
}

// obstruct keeps the gang waiting. The first obstacle is the one that the roster names.
func (s *reading) obstruct(at Finding, format string, args ...any) {
	at.Message = fmt.Sprintf(format, args...)
	s.Findings, s.Roster.Obstacle = append(s.Findings, at), cmp.Or(s.Roster.Obstacle, at.Message)
}

// fault withdraws the workload. The first fault is the cause.
func (s *reading) fault(at Finding, format string, args ...any) {
	at.Code, at.Message = cmp.Or(at.Code, Invalid), fmt.Sprintf(format, args...)
	s.Findings, s.Faults = append(s.Findings, at), append(s.Faults, events.Fault{Path: at.Path, Message: at.Message})
	if len(s.Faults) > 1 {
		return
	}
	where := s.workload.Kind + " " + s.workload.Namespace + "/" + s.workload.Name
	if at.Pod != nil {
		where = "Pod " + at.Pod.Namespace + "/" + at.Pod.Name
	}
	s.withdraw("%s: %s: %s", where, at.Path, at.Message)
}

func annotationPath(key string) string { return fmt.Sprintf("metadata.annotations[%q]", key) }

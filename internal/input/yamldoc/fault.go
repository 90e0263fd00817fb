package yamldoc

import (
	"fmt"
	"strings"

	"github.com/muster-scheduler/muster/events"
)

// Errorf reports an error at this place, unless the error only follows from an earlier one.
// That is so if this place already has an error, or if the value is absent because its
// name is misspelt or because what should hold the value is not a map.
func (v *Value) Errorf(format string, args ...any) {
	if v.file.report.Full() || v.followsFromEarlierFault() {
		return
	}
	v.file.report.errors.add(v.newFault(format, args))
	v.markFaulty()
}

// Warnf reports that something at this place is ignored.
func (v *Value) Warnf(format string, args ...any) {
	if warnings := &v.file.report.warnings; !warnings.full() {
		warnings.add(v.newFault(format, args))
	}
}

// Faulty reports whether an error has been reported at this place or under it.
// Once the report is full, further errors do not mark their places.
func (v *Value) Faulty() bool { return v.isIn(v.file.report.faultAtOrUnder) }

// Muted returns the same place, but faults that are reported at or under the result are discarded.
func (v *Value) Muted() *Value {
	muted := *v
	muted.file = &fileState{report: new(Report), fieldIndexes: v.file.fieldIndexes}
	return &muted
}

func (v *Value) hasOwnFault() bool { return v.isIn(v.file.report.faultAt) }

// isIn does not build the value's path if the set is empty, as it is for every valid file.
func (v *Value) isIn(places map[place]bool) bool { return len(places) > 0 && places[v.place()] }

func (v *Value) place() place { return place{v.Path(), v.line} }

func (v *Value) followsFromEarlierFault() bool {
	if v.hasOwnFault() {
		return true
	}
	if v.Present() || v.parent.IsMap() {
		return false
	}
	return v.parent.followsFromEarlierFault()
}

func (v *Value) markFaulty() {
	report := v.file.report
	if report.faultAt == nil {
		report.faultAt = map[place]bool{}
		report.faultAtOrUnder = map[place]bool{}
	}
	report.faultAt[v.place()] = true
	for ancestor := v; ancestor != nil; ancestor = ancestor.parent {
		report.faultAtOrUnder[ancestor.place()] = true
	}
}

func (v *Value) newFault(format string, args []any) events.Fault {
	shown := v
	if v.keyMayBeSecret() {
		shown = v.parent
	}
	return events.Fault{Path: shown.Path(), Line: v.line, Message: fmt.Sprintf(format, args...)}
}

// keyMayBeSecret reports whether the key may be part of an environment variable's value.
// For example, YAML reads env: {A=b} as the key "A=b", and env: {A: b,c} as having the key "c".
func (v *Value) keyMayBeSecret() bool {
	if !strings.Contains(v.key, "=") && !v.isNull() {
		return false
	}
	container := v.parent
	if container != nil && container.isItem {
		container = container.parent
	}
	return container != nil && strings.EqualFold(container.key, "env")
}

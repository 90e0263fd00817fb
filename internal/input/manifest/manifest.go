// Package manifest says what Muster would make of Kubernetes manifests, with no cluster.
//
// It makes the Pods that each controller would, and hands them to package workload,
// which is what reads a cluster too. Files are read together, so a PodGroup may be
// in one and its Pods in another.
package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// File is a file's name and content.
type File struct {
	Name string
	Data []byte
}

// Report is the gangs that some files describe, and what is amiss in them.
type Report struct {
	Gangs    []Gang    `json:"gangs"`
	Findings []Finding `json:"findings"`
}

// Gang is a gang as the files describe it.
type Gang struct {
	File string `json:"file"`
	Kind string `json:"kind"`
	Name string `json:"name"`
	// Size counts the members in the files, which may be fewer than Min.
	Size int `json:"size"`
	// Min is 0 if it is set by an object that is not in the files.
	Min int `json:"min"`
}

// Finding is something amiss, at a place in a file.
type Finding struct {
	File string `json:"file"`
	events.Fault
	Severity Severity      `json:"severity"`
	Code     workload.Code `json:"code"`
}

// Severity says whether a finding makes its file unusable.
type Severity string

// The severities.
const (
	Error   Severity = "error"
	Warning Severity = "warning"
)

// The codes that only files can earn.
const (
	MissingPodGroup workload.Code = "missing-pod-group"
	OtherScheduler  workload.Code = "other-scheduler"
	UnknownKind     workload.Code = "unknown-kind"
)

// Is reports whether a file holds Kubernetes manifests, and so is no job file.
func Is(data []byte) bool {
	return slices.ContainsFunc(yamldoc.Parse(data, new(yamldoc.Report)), func(doc *yamldoc.Value) bool {
		has := func(field string) bool { return doc.Field(field).Present() }
		return (has("apiVersion") || has("kind")) && !has("roles") && !has("jobs")
	})
}

// Read treats every Pod as if it asked for Muster, with its gates lifted and its Job not suspended.
func Read(files []File, settings *config.Config) Report {
	r := reader{settings: settings, told: map[Finding]bool{}}
	reports := make([]yamldoc.Report, len(files))
	for i, f := range files {
		for _, doc := range yamldoc.Parse(f.Data, &reports[i]) {
			r.document(place{f.Name, doc}, &reports[i])
		}
	}
	r.decodeSources()
	for _, g := range r.group() {
		r.judge(g)
	}
	for _, pod := range r.pods {
		r.findPinning(pod, Warning)
	}

	order := map[string]int{}
	for i, f := range files {
		order[f.Name] = i
		for _, fault := range reports[i].Errors() {
			r.Findings = append(r.Findings, Finding{f.Name, fault, Error, workload.Invalid})
		}
		for _, fault := range slices.Compact(reports[i].Warnings()) { // a template may serve twice
			r.Findings = append(r.Findings, Finding{f.Name, fault, Warning, workload.Ignored})
		}
	}
	slices.SortStableFunc(r.Findings, func(a, b Finding) int { return cmp.Or(order[a.File]-order[b.File], a.Line-b.Line) })
	return r.Report
}

type reader struct {
	Report
	settings *config.Config
	sources  []*source
	// unreadPods and unreadGroups are set by an object that could not be read, and
	// that may hold what would otherwise be called missing.
	unreadPods, unreadGroups bool
	// made and bytes count the Pods that have been made, against the limits.
	made, bytes int
	// pods has every Pod spec in the files, even those that make no gang.
	pods []podSpec
	// told has the findings so far, less their messages and severities.
	told map[Finding]bool
}

// place is a value in a file.
type place struct {
	file string
	*yamldoc.Value
}

func (p place) at(path string) place { return place{p.file, p.At(path)} }

// find reports a code once for each place, though many Pods may come from there.
func (r *reader) find(at place, code workload.Code, format string, args ...any) {
	severity := Warning
	if code == workload.Invalid || code == workload.NeverComplete {
		severity = Error
	}
	r.tell(at, code, severity, fmt.Sprintf(format, args...))
}

func (r *reader) tell(at place, code workload.Code, severity Severity, message string) {
	f := Finding{File: at.file, Fault: events.Fault{Path: at.Path(), Line: at.Line()}, Code: code}
	if !r.told[f] {
		r.told[f] = true
		f.Severity, f.Message = severity, message
		r.Findings = append(r.Findings, f)
	}
}

package manifest

import (
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// File is a file's name and parsed content. [Read] adds its faults to the content's report.
type File struct {
	Name   string
	Parsed yamldoc.File
}

// Report lists the gangs that some files describe, and the problems in the files.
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

// Finding is a problem at a location in a file.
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

// The codes of the findings that occur only in files, and never on a cluster.
const (
	MissingPodGroup workload.Code = "missing-pod-group"
	OtherScheduler  workload.Code = "other-scheduler"
	UnknownKind     workload.Code = "unknown-kind"
	MissingRuntime  workload.Code = "missing-runtime"
	NoGang          workload.Code = "no-gang"
)

// IsManifest reports whether a file holds Kubernetes manifests, and so is not a job file.
func IsManifest(parsed yamldoc.File) bool {
	return slices.ContainsFunc(parsed.Documents, func(doc *yamldoc.Value) bool {
		has := func(field string) bool { return doc.Field(field).Present() }
		hasManifestField := has("apiVersion") || has("kind")
		hasJobFileField := has("roles") || has("jobs")
		return hasManifestField && !hasJobFileField
	})
}

// Read returns the gangs and the problems in the files. It treats every Pod as if the Pod
// asked for Muster and had no scheduling gates, and every Job as if it were not suspended.
func Read(files []File, settings *config.Config) Report {
	l := linter{settings: settings, reported: sets.New[findingKey](), filesInUse: sets.New[string]()}
	var sources []*source
	for _, file := range files {
		for _, doc := range file.Parsed.Documents {
			sources = append(sources, l.sourcesIn(location{file: file.Name, Value: doc}, file.Parsed.Report)...)
		}
	}
	usable := l.expandAll(sources)
	for _, w := range groupIntoWorkloads(usable) {
		l.checkWorkload(w)
		l.markFilesInUse(w)
	}
	for _, s := range sources {
		if !s.hasNoPods && !s.isMadeAgain() {
			l.checkForeignSettings(s)
		}
	}
	for _, spec := range l.podSpecs {
		l.checkPinning(spec, Warning)
	}
	for _, file := range files {
		l.addYAMLFindings(file.Name, file.Parsed.Report)
	}
	l.reportFilesWithNoGang(files, sources)
	sortFindings(l.Findings, files)
	return l.Report
}

// linter holds the state of one call to [Read].
type linter struct {
	Report
	settings *config.Config
	// mayHaveMissedPods and mayHaveMissedGroups are set when an object cannot be read. That object
	// may hold the Pods or the PodGroup that would otherwise be reported as missing.
	mayHaveMissedPods, mayHaveMissedGroups bool
	// podCount and podBytes count the Pods of all files, against maxPods and maxPodBytes.
	podCount, podBytes int
	// podSpecs has every Pod spec in the files, including those that are in no gang.
	podSpecs []podSpec
	reported sets.Set[findingKey]
	sources  sourceIndex
	// generatedBytes counts against maxGeneratedBytes.
	generatedBytes int
	// filesInUse has the names of the files that have a part in some gang.
	filesInUse sets.Set[string]
}

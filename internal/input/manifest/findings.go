package manifest

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// findingKey identifies findings that repeat one another.
type findingKey struct {
	file, path string
	line       int
	code       workload.Code
}

// reportf adds a finding with the usual severity of its code.
func (l *linter) reportf(at location, code workload.Code, format string, args ...any) {
	severity := Warning
	if code == workload.Invalid || code == workload.NeverComplete {
		severity = Error
	}
	l.addFinding(at, code, severity, fmt.Sprintf(format, args...))
}

// addFinding keeps only the first finding with a code at a location, because many Pods may come from one template.
func (l *linter) addFinding(at location, code workload.Code, severity Severity, message string) {
	at = at.asWritten()
	key := findingKey{file: at.file, path: at.Path(), line: at.Line(), code: code}
	if l.reported.Has(key) {
		return
	}
	l.reported.Insert(key)
	fault := events.Fault{Path: key.path, Line: key.line, Message: message}
	l.Findings = append(l.Findings, Finding{File: at.file, Fault: fault, Severity: severity, Code: code})
}

// addYAMLFindings adds the errors and warnings that were reported through the values of a file.
func (l *linter) addYAMLFindings(file string, report *yamldoc.Report) {
	for _, fault := range report.Errors() {
		l.Findings = append(l.Findings, Finding{File: file, Fault: fault, Severity: Error, Code: workload.Invalid})
	}
	// A template that serves both a leader and its workers is checked twice, and so repeats its warnings.
	for _, fault := range slices.Compact(report.Warnings()) {
		if l.reported.Has(findingKey{file: file, path: fault.Path, line: fault.Line, code: workload.Ignored}) {
			continue
		}
		l.Findings = append(l.Findings, Finding{File: file, Fault: fault, Severity: Warning, Code: workload.Ignored})
	}
}

// sortFindings sorts findings into the order of the files, and by line within a file.
func sortFindings(findings []Finding, files []File) {
	position := map[string]int{}
	for i, file := range files {
		position[file.Name] = i
	}
	slices.SortStableFunc(findings, func(a, b Finding) int {
		return cmp.Or(cmp.Compare(position[a.File], position[b.File]), cmp.Compare(a.Line, b.Line))
	})
}

package yamldoc

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/muster-scheduler/muster/events"
)

// These limits keep a verdict far below the size of one NATS message.
const (
	maxFaults  = 100
	maxMessage = 500
)

// Report collects what is wrong with a file. The zero value is an empty report.
type Report struct {
	errors, warnings faultList
	// faultAt has each place that an error accounts for.
	faultAt map[place]bool
	// faultAtOrUnder has those places and all of their ancestors.
	faultAtOrUnder map[place]bool
}

// place identifies a value. It includes the line, because different documents may have the same paths.
type place struct {
	path string
	line int
}

// Error adds a fault that makes the file unusable.
func (r *Report) Error(f events.Fault) { r.errors.add(f) }

// Errors lists the errors in the order of their lines.
func (r *Report) Errors() []events.Fault { return r.errors.sorted() }

// Warnings lists the warnings in the order of their lines.
func (r *Report) Warnings() []events.Fault { return r.warnings.sorted() }

// ErrorCount returns the number of errors. The count stops growing once the report is full.
func (r *Report) ErrorCount() int { return len(r.errors) }

// Full reports whether further errors would go unlisted, so that reading may stop.
func (r *Report) Full() bool { return r.errors.full() }

func (r *Report) addParseError(err error) {
	line := 1
	if lineErr, ok := errors.AsType[lineError](err); ok {
		line = max(lineErr.line, 1)
	}
	r.Error(events.Fault{Line: line, Message: err.Error()})
}

// faultList holds up to maxFaults+1 faults. The last only shows that there are more than can be listed.
type faultList []events.Fault

func (l *faultList) full() bool { return len(*l) > maxFaults }

func (l *faultList) add(f events.Fault) {
	if l.full() {
		return
	}
	f.Path = truncate(f.Path)
	f.Message = truncate(f.Message)
	*l = append(*l, f)
}

func (l *faultList) sorted() []events.Fault {
	listed := (*l)[:min(len(*l), maxFaults)]
	sorted := slices.SortedStableFunc(slices.Values(listed), func(a, b events.Fault) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path))
	})
	if l.full() {
		sorted = append(sorted, events.Fault{Message: fmt.Sprintf("and more; only %d are listed", maxFaults)})
	}
	return sorted
}

func truncate(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "..."
}

// Describe formats a fault as "file:line: path: message".
func Describe(file string, f events.Fault) string {
	location := file
	if f.Line > 0 {
		location += fmt.Sprintf(":%d", f.Line)
	}
	if f.Path != "" {
		location += ": " + f.Path
	}
	return location + ": " + f.Message
}

// Closest returns the known word of which word looks like a misspelling, or "". Ignoring
// case, the two may differ by at most two edits, and in less than half of the known word.
func Closest(word string, known []string) string {
	closest := ""
	distanceToBeat := 3
	for _, candidate := range known {
		// The distance is at least the difference in length, which is far cheaper to compute.
		if len(word) > len(candidate)+distanceToBeat || len(candidate) >= len(word)+distanceToBeat {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < distanceToBeat && 2*distance < len(candidate) {
			closest = candidate
			distanceToBeat = distance
		}
	}
	return closest
}

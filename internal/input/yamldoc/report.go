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

// These keep a verdict far below the size of one message.
const (
	maxFaults  = 100
	maxMessage = 500
)

// Report collects what is wrong with a file.
type Report struct {
	errors, warnings faults
	// blamed has each place that a fault explains, and faulty their parents too.
	blamed, faulty map[place]bool
}

// place tells values apart across documents, whose paths may be the same.
type place struct {
	path string
	line int
}

// faults holds one more than it lists, to know that there are more.
type faults []events.Fault

// Error adds a fault that makes the file unusable.
func (r *Report) Error(f events.Fault) { r.errors.add(f) }

// Errors lists the faults in the order of their lines.
func (r *Report) Errors() []events.Fault { return r.errors.sorted() }

// Warnings lists what was ignored, in the order of its lines.
func (r *Report) Warnings() []events.Fault { return r.warnings.sorted() }

// ErrorCount counts the faults, until the report is full.
func (r *Report) ErrorCount() int { return len(r.errors) }

// Full reports whether further faults would go unlisted, so that reading may stop.
func (r *Report) Full() bool { return r.errors.full() }

func (r *Report) fail(err error) {
	at, _ := errors.AsType[lineError](err)
	r.Error(events.Fault{Line: max(at.line, 1), Message: err.Error()})
}

func (fs *faults) full() bool { return len(*fs) > maxFaults }

func (fs *faults) add(f events.Fault) {
	f.Path, f.Message = clip(f.Path), clip(f.Message)
	if !fs.full() {
		*fs = append(*fs, f)
	}
}

func (fs *faults) sorted() []events.Fault {
	list := slices.SortedStableFunc(slices.Values((*fs)[:min(len(*fs), maxFaults)]), func(a, b events.Fault) int {
		return cmp.Or(cmp.Compare(a.Line, b.Line), cmp.Compare(a.Path, b.Path))
	})
	if fs.full() {
		list = append(list, events.Fault{Message: fmt.Sprintf("and more; only %d are listed", maxFaults)})
	}
	return list
}

func clip(text string) string {
	if len(text) <= maxMessage {
		return text
	}
	return strings.ToValidUTF8(text[:maxMessage], "") + "..."
}

// Describe writes a fault as "file:line: path: message".
func Describe(file string, f events.Fault) string {
	if f.Line > 0 {
		file += fmt.Sprintf(":%d", f.Line)
	}
	if f.Path != "" {
		file += ": " + f.Path
	}
	return file + ": " + f.Message
}

// Closest returns the known word that word looks like a slip for, or "".
func Closest(word string, known []string) (closest string) {
	best := 3
	for _, candidate := range known {
		if len(word) > len(candidate)+best || len(candidate) >= len(word)+best {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < best && 2*distance < len(candidate) {
			closest, best = candidate, distance
		}
	}
	return closest
}

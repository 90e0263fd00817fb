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
}

type faults struct {
	list  []events.Fault
	count int
}

// Error adds a fault that makes the file unusable.
func (r *Report) Error(f events.Fault) { r.errors.add(f) }

// Errors lists the faults in the order of their lines.
func (r *Report) Errors() []events.Fault { return r.errors.sorted() }

// Warnings lists what was ignored, in the order of its lines.
func (r *Report) Warnings() []events.Fault { return r.warnings.sorted() }

// ErrorCount counts the faults, including any past the limit on listing them.
func (r *Report) ErrorCount() int { return r.errors.count }

func (r *Report) fail(err error) {
	at, _ := errors.AsType[lineError](err)
	r.Error(events.Fault{Line: max(at.line, 1), Message: err.Error()})
}

func (fs *faults) add(f events.Fault) {
	f.Path, f.Message = clip(f.Path), clip(f.Message)
	// The first fault at a place is the cause; a later one would only echo it.
	if slices.ContainsFunc(fs.list, func(old events.Fault) bool { return old.Path != "" && old.Path == f.Path && old.Line == f.Line }) {
		return
	}
	if fs.count++; fs.count <= maxFaults {
		fs.list = append(fs.list, f)
	}
}

func (fs *faults) sorted() []events.Fault {
	list := slices.SortedStableFunc(slices.Values(fs.list), func(a, b events.Fault) int { return cmp.Compare(a.Line, b.Line) })
	if more := fs.count - len(list); more > 0 {
		list = append(list, events.Fault{Message: fmt.Sprintf("and %d more", more)})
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
		if len(word) > len(candidate)+best {
			continue
		}
		distance := levenshtein.ComputeDistance(strings.ToLower(word), strings.ToLower(candidate))
		if distance < best && 2*distance < len(candidate) {
			closest, best = candidate, distance
		}
	}
	return closest
}

package manifest

import (
	"strings"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// location is a value in a named file. Faults in the YAML are reported through the value, with Errorf and Warnf.
type location struct {
	file string
	*yamldoc.Value
	// origins is set in an object that a controller would make. It says where the user wrote each part.
	origins []origin
}

// origin says that what is at a path, and under it, comes from another location.
type origin struct {
	path string
	from location
	// isPatch says that the location has only some of what is under the path. A later origin has the rest.
	isPatch bool
}

// sub returns the location at a path below this one.
func (loc location) sub(path string) location { return loc.withValue(loc.At(path)) }

// withValue returns the location of another value in the same document.
func (loc location) withValue(value *yamldoc.Value) location {
	loc.Value = value
	return loc
}

// asWritten returns the location at which the user wrote the value. The first origin that has the value counts.
func (loc location) asWritten() location {
	path := loc.Path()
	for _, o := range loc.origins {
		rest, hasPrefix := strings.CutPrefix(path, o.path)
		isUnder := hasPrefix && (o.path == "" || rest == "" || rest[0] == '.' || rest[0] == '[')
		if !isUnder {
			continue
		}
		if at := o.from.sub(rest); !o.isPatch || at.Present() {
			return at
		}
	}
	return loc
}

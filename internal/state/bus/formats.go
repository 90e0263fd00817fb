package bus

import (
	"cmp"
	"errors"
	"fmt"
	"strings"
)

// Format is the highest format number of any kind. `muster version` prints it, and a backup records it.
const Format = 1

// releaseFormats has the format number in which this release writes each kind of stored data.
// It reads that format and every lower one. docs/operations.md says how to raise a number.
var releaseFormats = Formats{
	"MUSTER_GANGS/gang":  1, // a live gang's record
	"MUSTER_GANGS/roles": 1, // roles that are too large for the record
	"MUSTER_GANGS/ended": 1, // a tombstone

	"MUSTER_FINISHED/gang": 1, // a finished gang's record

	"MUSTER_INTAKE/decision": 1,
	"MUSTER_INTAKE/event":    1, // the ticket on a CloudEvent's id
	"MUSTER_INTAKE/client":   1, // the ticket on a clientId
	"MUSTER_INTAKE/name":     1, // the ticket on a gang's name
	"MUSTER_INTAKE/adoption": 1,
	"MUSTER_INTAKE/parked":   1, // pieces or a roster that are too large for a message
	"MUSTER_INTAKE/watches":  1,

	"MUSTER_CONTROL/lease":        1,
	"MUSTER_CONTROL/plan":         1,
	"MUSTER_CONTROL/nodes":        1, // the snapshot of a cluster's inventory
	"MUSTER_CONTROL/delta":        1, // what has changed since that snapshot
	"MUSTER_CONTROL/occupants":    1,
	"MUSTER_CONTROL/notes":        1, // Slurm's notes on nodes
	"MUSTER_CONTROL/history":      1, // the run times from which a responsive pool predicts
	"MUSTER_CONTROL/advice":       1,
	"MUSTER_CONTROL/installation": 1, // the installation's id
	"MUSTER_CONTROL/home":         1, // the id of a local cluster's folder
	"MUSTER_CONTROL/forgotten":    1,

	"MUSTER_SIMULATED/ran":  1, // an attempt on a simulated cluster
	"MUSTER_SIMULATED/down": 1, // a simulated cluster's lost nodes

	// Topics.
	"checked":                1,
	"log":                    1,
	"work.assemble.deadline": 1,
	"work.assemble.roster":   1,
	"work.failure.deadline":  1,
	"work.failure.report":    1,
	"work.place.nodes":       1,
	"work.preempt.victims":   1,

	deadLetterKind: 1,
}

const deadLetterKind Kind = "dead letter"

var (
	// ErrNewerFormat means that a later release of Muster wrote the data. A message that meets
	// this error is delivered again until a replica that understands the format takes it.
	ErrNewerFormat = errors.New("stored by a newer version of Muster; upgrade this one")
	// ErrUnknownKind means that a caller tried to write a kind of data that is not in the table of formats.
	ErrUnknownKind = errors.New("this kind of data has no format number; add it to the table in bus/formats.go")
)

// Kind names a kind of stored data: a [Topic], or the values in a bucket whose keys have the same first token.
type Kind string

// KindOfKey returns the kind of the value that a bucket stores under a key.
func KindOfKey(bucket, key string) Kind {
	firstToken, _, _ := strings.Cut(key, ".")
	return Kind(bucket + "/" + firstToken)
}

// Formats has format numbers by kind. A kind that it lacks has the number in this release's table,
// so the nil Formats is exactly this release's.
type Formats map[Kind]int

// ForWriting returns the format number to write a kind in, or [ErrUnknownKind].
func (f Formats) ForWriting(kind Kind) (int, error) {
	format := cmp.Or(f[kind], releaseFormats[kind])
	if format == 0 {
		return 0, fmt.Errorf("%s: %w", kind, ErrUnknownKind)
	}
	return format, nil
}

// CheckReadable returns [ErrNewerFormat] if a kind was stored in a higher format than the table has.
// A kind that is not in the table is readable in format 1.
func (f Formats) CheckReadable(kind Kind, stored int) error {
	if stored > cmp.Or(f[kind], releaseFormats[kind], 1) {
		return ErrNewerFormat
	}
	return nil
}

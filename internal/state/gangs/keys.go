package gangs

import (
	"strings"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// AnyQueue stands for every queue, in a read.
const AnyQueue = "*"

// These filters match the key of every record, and of every tombstone.
var (
	allRecords    = recordKey(gang.Ref{Queue: AnyQueue, ID: "*"})
	allTombstones = tombstoneKey(gang.Ref{Queue: AnyQueue, ID: "*"})
)

// recordKey is the key of a gang's record, in both the live and the finished bucket.
func recordKey(ref gang.Ref) string { return "gang." + ref.Queue + "." + ref.ID }

// tombstoneKey is the key that an ended gang leaves in the live bucket.
func tombstoneKey(ref gang.Ref) string { return "ended." + ref.Queue + "." + ref.ID }

// recordOrTombstone is the filter that matches both of a gang's keys.
func recordOrTombstone(ref gang.Ref) string { return "*." + ref.Queue + "." + ref.ID }

// refOf returns the gang that the key of a record or a tombstone belongs to.
func refOf(key string) gang.Ref {
	_, rest, _ := strings.Cut(key, ".")
	queue, id, _ := strings.Cut(rest, ".")
	return gang.Ref{Queue: queue, ID: id}
}

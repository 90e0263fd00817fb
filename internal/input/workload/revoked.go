package workload

import (
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
)

// deletionPause keeps a workload that is about to be deleted from getting another gang first.
const deletionPause = 15 * time.Second

// MustBeDeleted reports whether a gang's workload must be deleted, because Slurm has revoked its allocation.
func MustBeDeleted(r *gang.Record) bool {
	if !r.Adopted() || !r.RevokedForGood() {
		return false
	}
	k := kindOfKey(KeyOf(*r.Workload))
	return k != nil && k.endsWithAllocation
}

// NextGangAt returns the time from which the workload of a gang that has ended may have another gang.
func NextGangAt(r *gang.Record) time.Time {
	if MustBeDeleted(r) {
		return r.FinishedAt.Add(deletionPause)
	}
	return r.NextGangAt()
}

package gangs

import (
	"encoding/json"
	"slices"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// These are the fractions of its limit that a stream or bucket may hold for each kind of write to go ahead.
// A completely full bucket could not even record that a gang has ended, so its last part is kept for that.
const (
	maxFillForNewGangs = 0.75
	// MaxFillForLaterPieces is the limit for the remaining pieces of a gang that has been accepted.
	MaxFillForLaterPieces = 0.85
	// maxFillForReasons is the limit for recording why a gang waits.
	maxFillForReasons = 0.9
	// maxFillForFinished is the fill from which a writer trims the finished bucket itself.
	maxFillForFinished = 0.9
)

// A waiting gang's record is far smaller than it will be once the gang is placed. So from its acceptance, a gang
// is charged for the largest size that its record reaches in a bucket that is full enough to compress it.
// The intake bucket is as large as the live bucket, so the same charge also covers the gang's decisions and tickets.
const (
	recordBytes = 1536
	memberBytes = 64
	// podBytes is added for a member whose Pod has a name and a UID of its own.
	podBytes = 64
	// laterPieceBytes covers a decision and the ticket on its CloudEvent.
	laterPieceBytes = 800
	// TicketBytes is about the size of a ticket, and also of a gang's entry in a decision.
	TicketBytes = 250
)

// RoomRequest asks for room in the store for a submission, or for a workload's new gang.
type RoomRequest struct {
	Queue  string
	Pieces []RequestedPiece
	// Tickets is the number of tickets that the submission takes.
	Tickets int
}

// RequestedPiece is what a [RoomRequest] adds to one gang.
type RequestedPiece struct {
	Gang  string
	Spec  model.Spec
	Roles []model.Role
	// Pods is the number of Pods of an adopted gang.
	Pods int
	// Begins is true for a gang's first piece.
	Begins bool
}

func (r RoomRequest) beginsGang() bool {
	return slices.ContainsFunc(r.Pieces, func(piece RequestedPiece) bool { return piece.Begins })
}

// MaxFill returns the fraction of its limit that a stream or bucket may hold for the request to be admitted.
func (r RoomRequest) MaxFill() float64 {
	if r.beginsGang() {
		return maxFillForNewGangs
	}
	return MaxFillForLaterPieces
}

// charges returns the bytes that the request is charged, for each gang and in total.
func (r RoomRequest) charges() (byGang map[gang.Ref]int64, total int64) {
	byGang = map[gang.Ref]int64{}
	for _, piece := range r.Pieces {
		bytes := piece.charge()
		byGang[gang.Ref{Queue: r.Queue, ID: piece.Gang}] += bytes
		total += bytes
	}
	return byGang, total
}

func (p RequestedPiece) charge() int64 {
	spec, _ := json.Marshal(p.Spec) // Both values are stored as JSON, so encoding them cannot fail.
	roles, _ := json.Marshal(p.Roles)
	bytes := len(spec) + len(roles)
	if !p.Begins {
		return int64(bytes + laterPieceBytes)
	}
	bytes += recordBytes + memberBytes*max(p.Spec.Size, p.Pods) + podBytes*p.Pods
	if p.Spec.MultiPiece {
		bytes += TicketBytes * p.Spec.Size // Each member may have a clientId.
	}
	return int64(bytes)
}

// chargeOf returns the bytes that a stored gang is charged. An ended gang is charged nothing.
func chargeOf(record *gang.Record) int64 {
	if record.State.Final() {
		return 0
	}
	whole := RequestedPiece{Spec: record.Spec, Roles: record.Roles, Begins: true}
	if record.Adopted() {
		whole.Pods = len(record.Members) + len(record.Adoption.Pending)
	}
	laterPieces := len(record.Arrivals) - 1
	return whole.charge() + int64(laterPieces)*laterPieceBytes
}

// Package ids derives Muster's ULIDs from what is already stored, so that a
// redelivered message leads to the same ids as its first delivery.
//
// A gang's id ends in 20 zero bits, and a member's job id is its gang's id with
// the rank plus one in those bits. So a job id names its gang with no index.
package ids

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/oklog/ulid/v2"
)

// Submission is the id of the submission that was stored at a time and sequence.
func Submission(stored time.Time, seq uint64) string {
	return derive(ulid.Timestamp(stored), fmt.Sprint(stored.UnixNano(), seq)).String()
}

// Gang is the id of a submission's nth gang, for n below 65,536. A submission's
// gangs sort in that order.
func Gang(submission string, n int) string {
	u := derive(ulid.MustParse(submission).Time(), submission+" gangs")
	u[11], u[12] = byte(n>>8), byte(n)
	return withMemberBits(u, 0).String()
}

// Event is the id of the nth event about a gang or a submission.
func Event(subject string, n int) string {
	return derive(ulid.MustParse(subject).Time(), fmt.Sprint(subject, " event ", n)).String()
}

// Job is a member's job id. It is in lower case, as Armada's are, because it
// becomes part of a Pod's name.
func Job(gang string, rank int) string {
	return strings.ToLower(withMemberBits(ulid.MustParse(gang), rank+1).String())
}

// Parse reads a gang's id or a job id, in either case. For a gang's id, rank is -1.
func Parse(id string) (gang string, rank int, ok bool) {
	u, err := ulid.ParseStrict(id)
	if err != nil {
		return "", 0, false
	}
	bits := int(u[13]&0x0f)<<16 | int(u[14])<<8 | int(u[15])
	return withMemberBits(u, 0).String(), bits - 1, true
}

// Of is an id for any other thing, from its time and from text that identifies it.
func Of(at time.Time, text ...string) string {
	return derive(ulid.Timestamp(at), fmt.Sprintf("%q", text)).String()
}

// Timeless is [Of] for a thing that has no time.
func Timeless(text ...string) string { return Of(time.Unix(0, 0), text...) }

// derive returns a ULID with that time, whose random part is a digest of the text.
func derive(ms uint64, from string) ulid.ULID {
	u := ulid.MustNew(ms, nil)
	sum := sha256.Sum256([]byte(from))
	copy(u[6:], sum[:])
	return u
}

// withMemberBits replaces the last 20 bits of an id.
func withMemberBits(u ulid.ULID, bits int) ulid.ULID {
	u[13] = u[13]&0xf0 | byte(bits>>16)&0x0f
	u[14] = byte(bits >> 8)
	u[15] = byte(bits)
	return u
}

package gang_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// withClaim is a role whose claim a cluster has read, or no cluster yet if the name is empty.
func withClaim(cluster, awaited string) []model.Role {
	role := workers(1, 1)
	role.Needs = model.Needs{Claims: true, Cluster: cluster, Awaited: awaited}
	return []model.Role{role}
}

func submittedWithClaim(t *testing.T) *driver {
	s := &driver{t: t, now: epoch}
	s.give(gang.AddPiece{ID: gangID, Arrival: 1, Spec: spec(1, model.FailGang), Roles: withClaim("", model.ClaimsUnread)}, "waiting")
	return s
}

func TestAGangWithClaimsIsQueuedOnceTheyAreRead(t *testing.T) {
	s := submittedWithClaim(t)
	assert.Equal(t, gang.Hold{Kind: gang.HoldUnreadClaims}, s.Hold)
	assert.Equal(t, events.ReasonClaimsNotReady, s.last().Reason)
	s.give(s.place(), "nothing")
	s.give(gang.Wait{Attempt: 1, Reason: events.ReasonNoNodes}, "nothing")
	s.give(gang.Abandon{}, "nothing")

	s.give(gang.ClaimsRead{Attempt: 1, Cluster: "c", Roles: withClaim("c", "")}, "queued")
	assert.Zero(t, s.Hold)
	s.give(s.place(), "placed")
}

func TestAGangOnHoldCanBeCancelled(t *testing.T) {
	s := submittedWithClaim(t)
	s.give(gang.Cancel{}, "cancelled")
	assert.Zero(t, s.Hold)
}

func TestAGangStaysWithTheClusterThatCanMeetItsClaims(t *testing.T) {
	s := submittedWithClaim(t)
	s.give(gang.ClaimsRead{Attempt: 1, Cluster: "east", Roles: withClaim("east", "no such claim")}, "queued")
	s.give(gang.ClaimsRead{Attempt: 1, Cluster: "west", Roles: withClaim("west", "no such claim")}, "nothing")
	s.give(gang.ClaimsRead{Attempt: 1, Cluster: "west", Roles: withClaim("west", "")}, "queued")
	s.give(gang.ClaimsRead{Attempt: 1, Cluster: "east", Roles: withClaim("east", "")}, "nothing")
}

func TestABackoffIsAHoldThatOnlyItsEndLifts(t *testing.T) {
	s := running(t, spec(1, model.RestartGang), withClaim("c", "")...)
	s.give(s.report(events.MemberFailed, 0), "members requeued")
	assert.Equal(t, gang.Hold{Kind: gang.HoldBackoff, Until: s.now.Add(time.Second)}, s.Hold)
	assert.Equal(t, s.Hold.Until, s.last().Deadline, "the event sets its timer")

	s.give(gang.ClaimsRead{Attempt: 2, Cluster: "c", Roles: withClaim("c", "it is being deleted")}, "")
	assert.False(t, s.InLine())
	s.give(gang.Expire{Deadline: s.Hold.Until}, "queued")
	assert.True(t, s.InLine())
}

func TestARecordStoredWithoutItsHoldGetsItBack(t *testing.T) {
	backingOff := running(t, spec(1, model.RestartGang), workers(1, 1))
	backingOff.give(backingOff.report(events.MemberFailed, 0), "members requeued")
	missingClaim := submittedWithClaim(t)
	missingClaim.give(gang.ClaimsRead{Attempt: 1, Cluster: "c", Roles: withClaim("c", "no such claim")}, "queued")
	missingClaim.give(gang.Wait{Attempt: 1, Reason: events.ReasonClaimsNotReady, Message: "no such claim"}, "unschedulable")

	for name, s := range map[string]*driver{"backoff": backingOff, "unread claims": submittedWithClaim(t), "no hold": missingClaim} {
		stored := s.Record
		stored.Hold = gang.Hold{}
		stored.Upgrade()
		assert.Equal(t, s.Record, stored, name)
	}
}

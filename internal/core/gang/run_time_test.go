package gang_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

func TestWhichEndsGiveARunTime(t *testing.T) {
	start := time.Unix(1000, 0)
	ended := func(state events.State, reason events.Reason) *gang.Record {
		return &gang.Record{State: state, Reason: reason, Run: gang.Run{StartedAt: start}, FinishedAt: start.Add(time.Minute)}
	}
	for _, r := range []*gang.Record{
		ended(events.StateSucceeded, ""),
		ended(events.StateFailed, events.ReasonMemberFailed),
		ended(events.StateFailed, events.ReasonTimeLimitExceeded),
		ended(events.StateCancelled, events.ReasonCancelled),
	} {
		ran, counts := r.OwnRunTime()
		assert.True(t, counts, r.Reason)
		assert.Equal(t, time.Minute, ran)
	}

	neverStarted, service := ended(events.StateCancelled, events.ReasonCancelled), ended(events.StateCancelled, events.ReasonWithdrawn)
	neverStarted.StartedAt = time.Time{}
	service.LongRunning = true
	for _, r := range []*gang.Record{
		{}, neverStarted, service,
		ended(events.StateRunning, ""),
		ended(events.StateFailed, events.ReasonPreempted),
		ended(events.StateFailed, events.ReasonMemberLost),
	} {
		_, counts := r.OwnRunTime()
		assert.False(t, counts, r.Reason)
	}
}

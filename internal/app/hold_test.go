package app_test

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/state/gangs"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

// The first release stored a backoff only as a reason and a deadline.
func TestABackoffThatWasStoredWithoutAHoldIsKeptAndEnds(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve("validate", "assemble", "gateway")
	ref := gang.Ref{Queue: "q", ID: p.submit(short("restarting", 1, 1, quick))}
	p.await(ref.ID, events.Queued)

	state := p.serve().State()
	key := "gang.q." + ref.ID
	stored, version, err := kv.Find[gang.Record](p.ctx(), state.Buckets.Gangs, key)
	require.NoError(t, err)
	stored.Reason, stored.Deadline = events.ReasonBackoff, time.Now().Add(time.Hour).UTC()
	_, err = state.Buckets.Gangs.Put(p.ctx(), key, stored, version, 0)
	require.NoError(t, err)

	read, err := state.Gangs.Live(p.ctx(), ref)
	require.NoError(t, err)
	assert.False(t, read.InLine())
	require.NoError(t, state.Gangs.Follow((*gang.Record).InLine).Sweep(p.ctx(), func(*gang.Record) error {
		return errors.New("a sweep finds it in line")
	}))

	p.serve("place", "bind", "observe", "failure")
	timer := gang.Command[gang.Expire]{Gang: ref, Input: gang.Expire{Deadline: stored.Deadline}}
	require.NoError(t, gangs.Deadlines.Send(p.ctx(), p.bus(), ref.ID, timer))
	p.await(ref.ID, events.Succeeded)
}

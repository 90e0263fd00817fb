package gateway

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/gangs"
)

func TestOnlyGangsInLineCountAsWaitingForRoom(t *testing.T) {
	x := newIndex(0)
	add := func(id, queue string, state events.State, reason events.Reason) {
		x.setGang(gang.Record{ID: id, Spec: model.Spec{Queue: queue}, State: state, Reason: reason})
	}
	add("no room", "q", events.StateQueued, events.ReasonInsufficientResources)
	add("no room elsewhere", "other", events.StateQueued, events.ReasonInsufficientResources)
	add("not tried", "q", events.StateQueued, "")
	add("never fits", "q", events.StateQueued, events.ReasonNeverFits)
	add("incomplete", "q", events.StateWaiting, events.ReasonInsufficientResources)
	assert.Equal(t, 1, x.countWaitingForRoom("q"))
	assert.Equal(t, 2, x.countWaitingForRoom(gangs.AnyQueue))
}

func TestAnExplanationSaysWhetherARunningGangAwaitsPods(t *testing.T) {
	submitted := gang.Record{State: events.StateRunning, Deadline: time.Now().Add(time.Hour)}
	assert.False(t, explainFromRecord(&submitted).AwaitsPods, "the deadline is the end of its time limit")

	adopted := gang.Record{State: events.StateRunning, Spec: model.Spec{Workload: &events.Workload{Kind: "Job"}}}
	assert.False(t, explainFromRecord(&adopted).AwaitsPods)
	assert.True(t, explainFromOwner(&adopted, gang.Wait{Reason: events.ReasonInsufficientResources}).AwaitsPods, "a joiner has no room")

	withGap := adopted
	withGap.Deadline = time.Now().Add(time.Minute)
	assert.True(t, explainFromRecord(&withGap).AwaitsPods)

	withFailedJoiner := adopted
	withFailedJoiner.JoinWait.Reason = events.ReasonStartFailed
	assert.True(t, explainFromRecord(&withFailedJoiner).AwaitsPods)
}

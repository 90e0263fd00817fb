package telemetry

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/intake"
)

func TestOnlyAFullStoreCountsAsFull(t *testing.T) {
	for reason, want := range map[events.Reason]string{
		"":                       "rejected",
		events.ReasonGangIDInUse: "rejected",
		events.ReasonStoreFull:   "full",
	} {
		var decision intake.Decision
		decision.Verdict = events.Verdict{Reason: reason, Errors: []events.Fault{{Message: "no"}}}
		assert.Equal(t, want, verdictResult(decision), reason)
	}
}

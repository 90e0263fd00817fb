package render

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func TestARejectionSaysIfItMayBeSubmittedAgain(t *testing.T) {
	for reason, want := range map[events.Reason]string{
		"":                       "f.yaml: rejected\n",
		events.ReasonGangIDInUse: "f.yaml: rejected (GangIdInUse); it may be submitted again later\n",
	} {
		verdict := &events.Verdict{Reason: reason, Errors: []events.Fault{{Message: "no"}}}
		var out strings.Builder
		NewPrinter(&out).Verdict("f.yaml", verdict)
		assert.Equal(t, want, out.String())
		assert.Equal(t, reason, NewFileVerdict("f.yaml", events.Event{Verdict: verdict}).Reason)
	}
}

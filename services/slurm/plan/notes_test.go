package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

func TestNotesOnANode(t *testing.T) {
	idle := api.Node{Name: "n1", State: api.State{"IDLE"}}
	drained := api.Node{Name: "n1", State: api.State{"IDLE", "DRAIN"}, Reason: pinnedDrain}
	pod := []string{"db/main"}
	for name, test := range map[string]struct {
		node             api.Node
		pinned, suspects []string
		kind             events.Kind
		message          string
	}{
		"well":                      {idle, nil, pod, "", "^$"},
		"pinned":                    {idle, pod, nil, events.NodePinned, "db/main .* Burstable"},
		"drained":                   {drained, pod, nil, events.NodeDrained, "most likely .* db/main .* NodeName=n1 State=RESUME"},
		"the Pod has gone":          {drained, nil, pod, events.NodeDrained, "perhaps .* db/main"},
		"nobody is suspected":       {drained, nil, nil, events.NodeDrained, "no Pod was seen"},
		"drained for another cause": {api.Node{State: drained.State, Reason: "upgrade"}, nil, pod, "", "upgrade"},
	} {
		note, kind := noteOn(test.node, test.pinned, test.suspects)
		assert.Equal(t, test.kind, kind, name)
		assert.Regexp(t, test.message, note.Message, name)
	}
}

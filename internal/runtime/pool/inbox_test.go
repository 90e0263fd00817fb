package pool

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/runtime/service"
)

func TestAnInboxMergesChangesUntilTheyAreTaken(t *testing.T) {
	event := func(id string, sequence int) gangChange {
		return gangChange{GangEvent: service.GangEvent{Ref: gang.Ref{ID: id}, Sequence: sequence}}
	}
	inbox := NewInbox()
	assert.Empty(t, inbox.Ready())

	inbox.Put(Changes{gangs: []gangChange{event("a", 1), event("b", 1)}, inventories: sets.New("east")})
	inbox.Put(Changes{gangs: []gangChange{event("a", 2)}, inventories: sets.New("west")})
	assert.Len(t, inbox.Ready(), 1)

	changes := inbox.Take()
	assert.Equal(t, []gangChange{event("b", 1), event("a", 2)}, changes.gangs)
	assert.Equal(t, sets.New("east", "west"), changes.inventories)
	assert.Zero(t, inbox.Take())
}

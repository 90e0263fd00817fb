package local_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// roleUsage returns the usage of the fixture's only role, or the zero value if there is none yet.
func (f *fixture) roleUsage() advice.Usage {
	usage, err := f.Usage(f.Context(), time.Time{})
	require.NoError(f, err)
	var only advice.Usage
	for _, role := range usage {
		assert.Equal(f, "Gang", role.Kind)
		only = role
	}
	return only
}

func TestABriefMemberDoesNotInheritItsShimsMemory(t *testing.T) {
	f := newFixture(t, shell("exit"))
	f.start()
	f.awaitEnd(0)
	u := f.roleUsage()
	assert.Positive(t, u.Ran)
	assert.Less(t, u.Memory.Peak, 5.0*advice.Mi)
}

func TestChildrenThatHaveExitedCount(t *testing.T) {
	// The child has ended, whether or not a sample saw it, when the shell prints its CPU time.
	f := newFixture(t, shell("dd if=/dev/zero of=/dev/null bs=150M count=2 2>/dev/null; times"))
	f.start()
	_, output := f.awaitEnd(0)
	var ignored, user, system float64
	_, err := fmt.Sscanf(output, "0m%fs 0m%fs\n0m%fs 0m%fs", &ignored, &ignored, &user, &system)
	require.NoError(t, err, output)

	u := f.roleUsage()
	assert.InDelta(t, 152*advice.Mi, u.Memory.Peak, 6*advice.Mi)
	assert.GreaterOrEqual(t, u.CPU.Peak*max(u.Ran.Seconds(), 0.1), 0.9*(user+system))
}

func TestARunningMembersOrphansCount(t *testing.T) {
	// Each dd holds its block while it waits for a reader, and the subshell that started it is gone.
	hold := "(dd if=/dev/zero bs=40M count=1 | sleep 600 &); "
	f := newFixture(t, shell(hold+hold+"sleep 600"))
	f.start()
	defer func() {
		f.stop(0)
		f.awaitEnd(0)
	}()
	testkit.Until(t, "both orphans' memory is seen", func() bool { return f.roleUsage().Memory.Peak > 80*advice.Mi })
	assert.Less(t, f.roleUsage().Memory.Peak, 95.0*advice.Mi)
}

package ids_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/core/ids"
)

func TestAJobIDNamesItsGangAndRank(t *testing.T) {
	submission := ids.Submission(time.Unix(1e9, 0), 7)
	gang := ids.Gang(submission, 0)
	assert.IsIncreasing(t, []string{gang, ids.Gang(submission, 1), ids.Gang(submission, 256), ids.Gang(submission, 9999)})
	for _, rank := range []int{-1, 0, 255, 65535, 99_999} {
		gotGang, gotRank, ok := ids.Parse(ids.Job(gang, rank))
		assert.True(t, ok)
		assert.Equal(t, gang, gotGang)
		assert.Equal(t, rank, gotRank)
	}
	_, _, ok := ids.Parse("queue/name")
	assert.False(t, ok)
}

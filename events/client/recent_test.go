package client

import (
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRecentIDsAreRememberedWithinABound(t *testing.T) {
	var seen recentIDs
	const last = 2 * rememberedEvents
	for i := range last + 1 {
		seen.add(strconv.Itoa(i))
	}
	assert.True(t, seen.contains(strconv.Itoa(last)))
	assert.True(t, seen.contains(strconv.Itoa(last-rememberedEvents)))
	assert.False(t, seen.contains("0"))
}

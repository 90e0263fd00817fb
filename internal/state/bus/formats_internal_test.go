package bus

import (
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestFormatIsTheHighestOfAnyKind(t *testing.T) {
	assert.Equal(t, Format, slices.Max(slices.Collect(maps.Values(releaseFormats))))
}

package speed_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/loadtest/speed"
	"github.com/muster-scheduler/muster/loadtest/testenv"
)

// The figures of so short a run mean nothing, so only their presence is checked.
func TestGangsComeThroughTheFloorAndMuster(t *testing.T) {
	result, err := speed.Speed{Gangs: 10, Only: []string{"rate"}}.Run(t.Context(), testenv.Options{Dir: t.TempDir()}, t.Output())
	require.NoError(t, err)
	encoded, err := json.Marshal(result)
	require.NoError(t, err)
	var report struct {
		Figures []struct {
			Name  string
			Value float64
		}
	}
	require.NoError(t, json.Unmarshal(encoded, &report))
	require.Len(t, report.Figures, 7)
	for _, figure := range report.Figures {
		assert.Positive(t, figure.Value, figure.Name)
	}
}

func TestAnUnknownMeasureIsRefused(t *testing.T) {
	_, err := speed.Speed{Only: []string{"rat"}}.Run(t.Context(), testenv.Options{}, t.Output())
	assert.EqualError(t, err, `there is no measure "rat"; use rate, lasting, large, waiting, idle`)
}

package config_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/input/config"
)

func TestAdviseSettings(t *testing.T) {
	c, err := config.Parse("f", []byte("advise: {window: 7d}"))
	require.NoError(t, err)
	assert.EqualValues(t, 7*24*time.Hour, c.Advise.Window)
	assert.EqualValues(t, time.Hour, c.Advise.Interval)

	for settings, want := range map[string]string{
		"{window: 1y}":                                            "f:1: advise.window: must be from 1s to 90d",
		"{interval: 0s}":                                          "advise.interval: must be from 1s",
		"{idleAfter: soon}":                                       `advise.idleAfter: not a valid duration string: "soon"`,
		"{prometheus: {tokenFile: t}}":                            "expected the http or https URL",
		"{prometheus: {url: 'http://me:s3cret@p:x'}}":             "expected the http or https URL",
		"{prometheus: {url: 'http://p?token=s3cret'}}":            "no query",
		"{prometheus: {url: 'http://me:s3cret@p', tokenFile: t}}": "keep one",
	} {
		_, err := config.Parse("f", []byte("advise: "+settings))
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "s3cret")
	}
}

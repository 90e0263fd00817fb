package wire_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

func TestTheSubmitterOfAMessage(t *testing.T) {
	binary := []string{"ce-specversion", "1.0", "ce-type", events.SubmissionType, "ce-source", "ci", "ce-id", "7"}
	for _, c := range []struct {
		header     map[string][]string
		body, want string
	}{
		{nil, yamlJobFile, ""},
		{headerOf("muster-submitter", "ann"), yamlJobFile, "ann"},
		{headerOf(append(binary, "ce-submitter", "Zo%C3%AB")...), yamlJobFile, "Zoë"},
		{headerOf("Muster-Submitter", "ann"), envelope + `}`, "ann"},
		{headerOf("Muster-Submitter", "ann"), envelope + `, "submitter": "bob"}`, "bob"},
	} {
		s, err := wire.DecodeSubmission(c.header, []byte(c.body))
		require.NoError(t, err)
		assert.Equal(t, c.want, s.Submitter)
	}
	for _, bad := range []string{"a\x1bb", "\xff", " ann", "a\u202eb", strings.Repeat("a", 129)} {
		_, err := wire.DecodeSubmission(headerOf("Muster-Submitter", bad), []byte(yamlJobFile))
		require.ErrorContains(t, err, "the submitter")
		_, err = wire.DecodeSubmission(headerOf(append(binary, "ce-submitter", bad)...), []byte(yamlJobFile))
		require.ErrorContains(t, err, "the submitter")
	}
}

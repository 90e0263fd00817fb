package jobfile

import (
	"bytes"
	"cmp"
	"encoding/json"
	"os"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// A file gives either faults that a verdict can carry, or pieces that can be stored
// and are in the file's queue. Each delivery of the file gives the same pieces.
func FuzzRead(f *testing.F) {
	for _, name := range []string{"armada", "gang", "leader", "torchrun"} {
		data, err := os.ReadFile("../../../examples/" + name + ".yaml")
		require.NoError(f, err)
		f.Add(string(data))
	}
	f.Add(`{"name":"a","timeLimit":"1h","roles":[{"name":"w","count":2,"min":1,"command":["x"],"env":{"A":"b"},"resources":{"cpu":1.5}}]}`)
	f.Add("roles:\n- &a {name: a, command: [x], shm: 1Gi, resources: {memory: 2Gi}}\n- {<<: *a, name: b, podSpec: {tolerations: [{operator: Exists}]}}\n")
	f.Add(everyShortField)
	f.Add(jobs(inGang("g", 2, "muster.dev/segment: 2, muster.dev/preferred-topology: a"), "clientId: a, "+inGang("g", 2, "")))
	f.Add(`{"jobs": [{"services": [{"ports": [1]}], "podSpecs": [{"containers": [{"livenessProbe": {"httpGet": {"port": 1}}}]}]}]}`)
	f.Add("a: &a {podSpec: {containers: [{}]}}\njobs: [*a, {<<: [*a], clientId: b}]")
	settings := rules(f, "")
	f.Fuzz(func(t *testing.T, text string) {
		data := []byte(text)
		file := Read(data, "", settings)
		require.NotEqual(t, len(file.Errors) == 0, len(file.Pieces) == 0)
		for _, fault := range append(file.Errors, file.Warnings...) {
			requireReportable(t, fault, data)
		}
		for _, piece := range file.Pieces {
			require.Equal(t, file.Queue, piece.Spec.Queue)
			requireValidCounts(t, piece, settings)
		}
		if len(file.Errors) == 0 {
			require.Equal(t, file.Queue, cmp.Or(Queue(data), DefaultQueue), "a client must find the same queue")
		}
		stored, err := json.Marshal(file.Pieces)
		require.NoError(t, err)
		var loaded []model.Piece
		require.NoError(t, json.Unmarshal(stored, &loaded))
		for _, pieces := range [][]model.Piece{loaded, Read(data, file.Queue, settings).Pieces} {
			again, err := json.Marshal(pieces)
			require.NoError(t, err)
			require.Equal(t, string(stored), string(again))
		}
	})
}

func requireReportable(t *testing.T, fault events.Fault, data []byte) {
	require.NotEmpty(t, fault.Message)
	require.NotContains(t, fault.Message, "%!(EXTRA")
	require.True(t, utf8.ValidString(fault.Path+fault.Message), "%q", fault)
	require.Positive(t, fault.Line)
	if bytes.IndexFunc(data, func(r rune) bool { return r >= utf8.RuneSelf }) < 0 { // YAML has other line ends
		require.LessOrEqual(t, fault.Line, 2+bytes.Count(data, []byte("\n"))+bytes.Count(data, []byte("\r")))
	}
}

func requireValidCounts(t *testing.T, piece model.Piece, settings *config.Rules) {
	require.True(t, piece.Spec.Size >= 1 && piece.Spec.Size <= settings.MaxGangSize)
	require.Positive(t, model.CountMembers(piece.Roles))
	require.LessOrEqual(t, model.CountMembers(piece.Roles), piece.Spec.Size)
	for _, role := range piece.Roles {
		require.Positive(t, role.Count)
		for name, amount := range role.Needs.Requests {
			require.GreaterOrEqual(t, amount, int64(0), name)
		}
	}
}

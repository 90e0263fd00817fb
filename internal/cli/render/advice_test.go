package render

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

func TestLongAdviceStaysShortAndPlain(t *testing.T) {
	report := query.Advice{Verdict: "requests", Message: "a\nb"}
	for i := range 300 {
		owner := events.Owner{Queue: "ml", Namespace: "ns", Kind: "Deployment", Workload: fmt.Sprint("web-", i)}
		for _, resource := range []string{"cpu", "memory"} {
			report.Items = append(report.Items, events.Sizing{Owner: owner, Resource: resource, Finding: events.FindingOversized, Patch: "patch " + owner.Workload})
		}
		report.IdleGPUs = append(report.IdleGPUs, events.IdleGPU{Owner: owner, Pod: "p", Node: "n", IdleSeconds: 11 * 24 * 3600})
	}
	report.Items = append(report.Items, events.Sizing{Owner: events.Owner{Workload: "\x1b[2J"}, Finding: events.FindingUndersized, Patch: "# \x1b[2J\nresources: {}"})

	var out strings.Builder
	require.NoError(t, NewPrinter(&out).Advice(report, DefaultAdviceRows))
	text := out.String()
	assert.Less(t, strings.Count(text, "\n"), 50)
	assert.NotContains(t, text, "\x1b")
	assert.Equal(t, 1, strings.Count(text, "\npatch web-4\n"))
	assert.NotContains(t, text, "patch web-5")
	for _, want := range []string{`a\\nb`, ` undersized\n`, `590 more oversized\.`, `ml +ns +Deployment/web-9 +p +n +11d `, `290 more\.`, `\nresources: \{\}\n`} {
		assert.Regexp(t, want, text)
	}
}

func TestAdviceSaysHowLittleIsKnown(t *testing.T) {
	var out strings.Builder
	require.NoError(t, NewPrinter(&out).Advice(query.Advice{
		Items:    []events.Sizing{{Container: "main", ExamplePod: "head-0", Replicas: 2, MeasuredSeconds: 300, Resource: "cpu", Finding: events.FindingOversized}},
		IdleGPUs: []events.IdleGPU{{IdleSeconds: 3 * 24 * 3600, AtLeast: true}},
	}, DefaultAdviceRows))
	for _, want := range []string{`main \(as in head-0\) +2 +5m +cpu`, `no patch until`, ` at least 3d`} {
		assert.Regexp(t, want, out.String())
	}
}

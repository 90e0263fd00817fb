// Package monitoring tests the alert rules and the dashboard.
package monitoring

import (
	"io"
	"net/http"
	"os"
	"regexp"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const manual = "../../docs/monitoring.md"

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// find returns the first group of every match, of which there must be some.
func find(t require.TestingT, pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func alerts(t *testing.T) []string { return find(t, `- alert: (\w+)`, read(t, "alerts.yaml")) }

func TestTheManualListsTheAlerts(t *testing.T) {
	assert.ElementsMatch(t, alerts(t), find(t, "(?m)^\\| `(Muster\\w+)`", read(t, manual)))
}

func TestTheNamedMetricsAreServed(t *testing.T) {
	const metric = `\b(muster_[a-z_]+)`
	queries, documented := read(t, "alerts.yaml")+read(t, "dashboard.json"), find(t, "`"+metric, read(t, manual))
	named := append(find(t, metric, queries), documented...)
	url := busyMuster(t)

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		reply, err := http.Get(url)
		require.NoError(c, err)
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		require.NoError(c, err)
		page := string(body)

		assert.Subset(c, find(c, metric, page), named)
		assert.Subset(c, documented, find(c, `# TYPE `+metric, page), "a metric is not in the manual")
		assert.Subset(c, find(c, `(\w+="\w+")`, page), find(c, `((?:stream|state|stage)="\w+")`, queries))
		// MusterConsumerStalled joins the two.
		assert.Contains(c, page, `muster_messages_total{consumer="validate",result="done"}`)
		assert.Contains(c, page, `muster_consumer_lag_messages{consumer="validate",`)
	}, testkit.Patience, 20*time.Millisecond)
}

// busyMuster returns where to scrape a Muster in which one gang preempts another.
func busyMuster(t *testing.T) string {
	settings, err := config.Parse("config", []byte(`
priorityClasses: [{name: low, value: 1, preemptible: true}]
clusters: [{name: sim, simulated: {nodes: [{name: a, count: 1, resources: {cpu: 1}}]}}]`))
	require.NoError(t, err)
	muster, err := app.Embed(t.Context(), app.Options{Config: settings, Data: t.TempDir(), Log: testkit.Log(t)}, app.NoPort, "")
	require.NoError(t, err)
	t.Cleanup(muster.Close)
	addr, err := muster.ServeHealth("127.0.0.1:0", "")
	require.NoError(t, err)

	c, err := client.New(muster.Conn)
	require.NoError(t, err)
	for _, keys := range []string{"name: victim, priorityClass: low", "name: preemptor"} {
		file := "{" + keys + ", roles: [{name: w, count: 1, command: [work], annotations: {muster.dev/simulated-duration: 1h}, resources: {cpu: 1}}]}"
		verdict, err := c.Submit(t.Context(), "q", events.Submission{File: []byte(file)})
		require.NoError(t, err)
		require.Len(t, verdict.Verdict.Gangs, 1, verdict.Verdict.Errors)
		testkit.Until(t, "the gang runs", func() bool {
			live, err := muster.State().Gangs.Live(t.Context(), gang.Ref{Queue: "q", ID: verdict.Verdict.Gangs[0].ID})
			return err == nil && live.State == events.StateRunning
		})
	}
	return "http://" + addr.String() + "/metrics"
}

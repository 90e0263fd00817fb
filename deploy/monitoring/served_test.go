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

func readFile(t *testing.T, path string) string {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(text)
}

// findAll returns the first group of every match. There must be at least one match.
func findAll(t require.TestingT, pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	require.NotEmpty(t, found, pattern)
	return found
}

func alertNames(t *testing.T) []string {
	return findAll(t, `- alert: (\w+)`, readFile(t, "alerts.yaml"))
}

func TestTheManualListsTheAlerts(t *testing.T) {
	assert.ElementsMatch(t, alertNames(t), findAll(t, "(?m)^\\| `(Muster\\w+)`", readFile(t, manual)))
}

func TestTheNamedMetricsAreServed(t *testing.T) {
	const metric = `\b(muster_[a-z_]+)`
	queries, documented := readFile(t, "alerts.yaml")+readFile(t, "dashboard.json"), findAll(t, "`"+metric, readFile(t, manual))
	named := append(findAll(t, metric, queries), documented...)
	url := startBusyMuster(t)

	require.EventuallyWithT(t, func(c *assert.CollectT) {
		reply, err := http.Get(url)
		require.NoError(c, err)
		defer func() { _ = reply.Body.Close() }()
		body, err := io.ReadAll(reply.Body)
		require.NoError(c, err)
		page := string(body)

		assert.Subset(c, findAll(c, metric, page), named)
		assert.Subset(c, documented, findAll(c, `# TYPE `+metric, page), "a metric is not in the manual")
		assert.Subset(c, findAll(c, `(\w+="\w+")`, page), findAll(c, `((?:stream|state|stage)="\w+")`, queries))
		// The alert MusterConsumerStalled joins these two metrics by their consumer label.
		assert.Contains(c, page, `muster_messages_total{consumer="validate",result="done"}`)
		assert.Contains(c, page, `muster_consumer_lag_messages{consumer="validate",`)
	}, testkit.Patience, 20*time.Millisecond)
}

// startBusyMuster starts a Muster in which one gang preempts another, and returns the URL of its metrics.
func startBusyMuster(t *testing.T) string {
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

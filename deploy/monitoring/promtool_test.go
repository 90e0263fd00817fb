//go:build e2e

package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

func promtool(t *testing.T, args ...string) string {
	t.Helper()
	return testbed.Command{Args: append([]string{"../testbed/promtool.sh"}, args...)}.Run(t)
}

func TestAlertsFireOnlyWhenTheyShould(t *testing.T) {
	promtool(t, "check", "config", "--syntax-only", "prometheus.yaml")
	promtool(t, "check", "rules", "--lint-fatal", "alerts.yaml")
	cases := readFile(t, "testdata/alerts.yaml")
	for _, name := range alertNames(t) {
		assert.Contains(t, cases, "- alertname: "+name+"\n", "no case fires it")
	}
	promtool(t, "test", "rules", "testdata/alerts.yaml")
}

// promtool has no command that parses a query, so the test makes a recording rule of each query.
func TestDashboardQueriesParse(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	require.NoError(t, json.Unmarshal([]byte(readFile(t, "dashboard.json")), &dashboard))
	var rules []string
	for _, panel := range dashboard.Panels {
		require.NotEmpty(t, panel.Targets)
		for _, target := range panel.Targets {
			rules = append(rules, fmt.Sprintf("{record: query%d, expr: %q}", len(rules), strings.ReplaceAll(target.Expr, "$__rate_interval", "1m")))
		}
	}
	require.NotEmpty(t, rules)
	file := filepath.Join(t.TempDir(), "rules.yaml")
	require.NoError(t, os.WriteFile(file, []byte("groups: [{name: dashboard, rules: ["+strings.Join(rules, ", ")+"]}]"), 0o600))
	assert.Contains(t, promtool(t, "check", "rules", file), fmt.Sprintf("%d rules found", len(rules)))
}

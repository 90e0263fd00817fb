//go:build e2e

package deploy

import (
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
)

// testReplicated uses the image that TestCompose has built. other has the tokens of TestCompose's project.
func testReplicated(t *testing.T, other tokens) {
	t.Setenv("COMPOSE_FILE", "docker-compose.yaml:docker-compose.replicated.yaml")
	resetProject(t)
	up := []string{"up", "--wait"}
	for _, name := range services {
		up = append(up, "--scale", name+"=2")
	}
	compose(t, up...)
	current := readTokens(t)
	for _, token := range []string{current.nats, current.read, current.metrics} {
		assert.Regexp(t, `^[0-9a-f]{32}$`, token)
		assert.NotContains(t, []string{other.nats, other.read, other.metrics}, token)
	}
	for replica := 1; replica <= 2; replica++ {
		status, body := request(t, gatewayURL(t, replica)+"/api/v1/queues", current.read, "")
		assert.Equal(t, http.StatusOK, status, body)
	}

	report := compose(t, "exec", "-T", "nats", "wget", "-qO-", testbed.JetStreamReport)
	testbed.RequireReplicated(t, report)
	assert.Contains(t, compose(t, "exec", "-T", "nats", "sh", "-c",
		`{ printf 'CONNECT {"name":"stranger","cluster":"muster"}\r\n'; sleep 0.5; } | nc nats-2 6222`), "Authorization Violation", "a route with no password")

	gang := startHeldGang(t, "replicated")
	victims := []string{strings.TrimSpace(compose(t, "ps", "--quiet", testbed.Decode[server.JSInfo](t, report).Meta.Leader))}
	for _, name := range []string{"place", "bind", "observe"} {
		victims = append(victims, awaitOwner(t, current, name, 2))
	}
	run(t, "", append([]string{"docker", "kill"}, victims...)...)

	for _, name := range []string{"place", "bind", "observe"} {
		assert.NotContains(t, victims, awaitOwner(t, current, name, 1))
	}
	requireScheduling(t)
	gang.release(t)
	requireSuccess(t, gang.awaitEvents(t))
}

var leaseHeld = regexp.MustCompile(`(?m)^muster_lease_held\{.*\} ([01])$`)

// awaitOwner waits until exactly one of a service's replicas holds the lease, and returns that replica's container.
// It scrapes the replicas across the network, as Prometheus would.
func awaitOwner(t *testing.T, current tokens, service string, replicas int) (owner string) {
	t.Helper()
	containers := strings.Fields(compose(t, "ps", "--quiet", service))
	require.Len(t, containers, replicas)
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		var owners []string
		for _, id := range containers {
			metrics, err := try(timeout, "", "docker", "exec", id, "wget", "-qO-",
				"--header=Authorization: Bearer "+current.metrics, "http://"+id[:12]+":9464/metrics")
			require.NoError(c, err)
			leases := leaseHeld.FindAllStringSubmatch(metrics, -1)
			require.Len(c, leases, 1)
			if leases[0][1] == "1" {
				owners = append(owners, id)
			}
		}
		require.Len(c, owners, 1)
		owner = owners[0]
	}, timeout, pollInterval, "the owners of %s", service)
	return owner
}

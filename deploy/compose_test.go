//go:build e2e

package deploy

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

var (
	services = []string{"validate", "assemble", "place", "bind", "observe", "preempt", "failure", "gateway"}
	// No gang passes through advise, so it is not restarted or scaled with these.
	controlPlane = append([]string{"nats"}, services...)
)

func TestCompose(t *testing.T) {
	t.Chdir("..")
	dependOnSources(t)
	// Empty values mean the defaults, and win over a developer's .env.
	for _, name := range []string{"MUSTER_TOKEN", "MUSTER_METRICS_TOKEN", "MUSTER_PORT", "MUSTER_PORT_2", "MUSTER_PORT_3", "OTEL_EXPORTER_OTLP_ENDPOINT",
		"MUSTER_HTTP_TOKEN", "MUSTER_HTTP_READ_TOKEN", "MUSTER_HTTP_PORTS"} {
		t.Setenv(name, "")
	}
	t.Setenv("COMPOSE_FILE", "docker-compose.yaml")
	t.Setenv("XDG_CONFIG_HOME", t.TempDir()) // This hides any saved context from the nats CLI.

	t.Cleanup(func() { run(t, "", "docker", "image", "prune", "--force") })
	resetProject(t)
	out, err := try(3*timeout, "", "docker", "compose", "up", "--build", "--wait")
	require.NoError(t, err)
	assert.Equal(t, 1, strings.Count(out, "Successfully built"), "the image is built once")
	first := readTokens(t)
	t.Setenv("NATS_URL", "nats://"+first.nats+"@127.0.0.1:4222")

	t.Run("containers are confined", testConfinement)
	t.Run("the nats CLI submits and sees the story", testStockClient)
	t.Run("the page and the API read, and advise has the members' usage", testHTTP)
	t.Run("NATS and the metrics need their tokens", testToken)
	t.Run("members have no credential", testMemberEnvironment)
	t.Run("a gang outlives the control plane", testSurvival)
	assert.Equal(t, first, readTokens(t), "the tokens outlast restarts")
	t.Run("a command that runs as another user has the token", testOtherUser)
	t.Run("members are lost with their container", testMembersLost)
	t.Run("the token and port can change under a gang", testNewSettings)

	compose(t, "kill") // This frees the port, and keeps the logs in case the test fails.
	t.Run("three NATS servers and scaled services", func(t *testing.T) { testReplicated(t, first) })
}

// tokens are the current tokens of a Compose project.
type tokens struct{ nats, read, metrics string }

// readTokens reads the tokens in the way that the README describes.
func readTokens(t *testing.T) tokens {
	token := func(name string) string {
		return strings.TrimSpace(compose(t, "exec", "-T", "gateway", "muster-token", name))
	}
	return tokens{nats: token("nats"), read: token("http-read"), metrics: token("metrics")}
}

// resetProject removes the project's containers and volumes, now and again after the test.
func resetProject(t *testing.T) {
	compose(t, "down", "--volumes") // A run that was killed leaves them behind.
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(compose(t, "logs", "--tail", "40"))
		}
		compose(t, "down", "--volumes", "--timeout=0")
	})
}

func testConfinement(t *testing.T) {
	var containers []struct {
		Config struct {
			User   string
			Labels map[string]string
		}
		State           struct{ Health struct{ Status string } }
		Mounts          []struct{ Name string }
		NetworkSettings struct {
			Networks map[string]struct{}
			Ports    map[string][]struct{ HostIP, HostPort string }
		}
	}
	ids := strings.Fields(compose(t, "ps", "--quiet"))
	require.NoError(t, json.Unmarshal([]byte(run(t, "", append([]string{"docker", "inspect"}, ids...)...)), &containers))

	var published, mounting []string
	networks := map[string][]string{}
	for _, c := range containers {
		name := c.Config.Labels["com.docker.compose.service"]
		assert.Equal(t, "healthy", c.State.Health.Status, name)
		assert.Equal(t, "10001:10001", c.Config.User, name)
		for network := range c.NetworkSettings.Networks {
			networks[network] = append(networks[network], name)
		}
		for _, port := range slices.Concat(slices.Collect(maps.Values(c.NetworkSettings.Ports))...) {
			published = append(published, name+" "+port.HostIP+":"+port.HostPort)
		}
		if slices.Contains(c.Mounts, struct{ Name string }{"muster_cluster"}) {
			mounting = append(mounting, name)
		}
	}
	assert.ElementsMatch(t, append([]string{"advise"}, controlPlane...), networks["muster_control"])
	assert.Equal(t, []string{"members"}, networks["muster_members"])
	slices.Sort(published)
	assert.Regexp(t, `^gateway 127\.0\.0\.1:428\d, nats 127\.0\.0\.1:4222$`, strings.Join(published, ", "))
	assert.ElementsMatch(t, []string{"bind", "observe", "members"}, mounting)
}

func testStockClient(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), timeout)
	sub := exec.CommandContext(ctx, "nats", "sub", "muster.events.>")
	output, err := sub.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, sub.Start())
	defer func() {
		cancel()
		_ = sub.Wait() // The subscriber never ends by itself, so the error only says that it was killed.
	}()
	require.Eventually(t, func() bool {
		out, _ := try(timeout, "", "docker", "compose", "exec", "-T", "nats", "wget", "-qO-", "http://127.0.0.1:8222/connz?subs=1")
		return strings.Contains(out, `"muster.events.\u003e"`)
	}, timeout, pollInterval, "nats sub has not subscribed")

	file, err := os.ReadFile("examples/armada.yaml")
	require.NoError(t, err)
	run(t, string(file), "nats", "pub", "--no-templates", "--force-stdin", "muster.submit.demo")

	var received []events.Event
	lines := bufio.NewScanner(output)
	for lines.Scan() {
		if !strings.HasPrefix(lines.Text(), "{") {
			continue
		}
		received = append(received, decode(t, lines.Text()))
		if kind := received[len(received)-1].Kind; kind.Final() || kind == events.Rejected {
			break
		}
	}
	require.NotEmpty(t, received)
	require.Equal(t, events.Accepted, received[0].Kind)
	requireSuccess(t, received[1:])
	assert.Equal(t, 3, strings.Count(run(t, "", muster("logs", "demo/trio")...), "one of 3 in trio, in rack "))
	assert.Regexp(t, `trio.*succeeded`, run(t, "", muster("list")...))
}

const submissions = "/api/v1/queues/default/submissions"

// testHTTP looks for the gang that testStockClient ran.
func testHTTP(t *testing.T) {
	gateway, current := gatewayURL(t, 1), readTokens(t)
	for path, want := range map[string]string{"/": "<html", "/api/v1/gangs": `"name":"trio"`, "/api/v1/advice?window=1h": `"workload":"trio"`} {
		status, body := request(t, gateway+path, current.read, "")
		assert.Equal(t, http.StatusOK, status, path)
		assert.Contains(t, body, want)
	}
	for token, want := range map[string]int{
		current.read: http.StatusForbidden, current.nats: http.StatusUnauthorized, current.metrics: http.StatusUnauthorized, "": http.StatusUnauthorized,
	} {
		status, _ := request(t, gateway+submissions, token, gangFile("refused", "true"))
		assert.Equal(t, want, status, "a submission with the token %q", token)
	}
}

// gatewayURL returns the address at which a gateway's replica is published. Replicas count from 1.
func gatewayURL(t *testing.T, replica int) string {
	return "http://" + strings.TrimSpace(compose(t, "port", "--index", strconv.Itoa(replica), "gateway", "4280"))
}

// request makes a POST if file is not empty, and otherwise a GET.
func request(t *testing.T, url, token, file string) (status int, body string) {
	t.Helper()
	method := http.MethodGet
	if file != "" {
		method = http.MethodPost
	}
	r, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(file))
	require.NoError(t, err)
	r.Header = http.Header{"Authorization": {"Bearer " + token}, "Content-Type": {"application/yaml"}}
	response, err := (&http.Client{Timeout: timeout}).Do(r)
	require.NoError(t, err)
	data, err := io.ReadAll(response.Body)
	require.NoError(t, errors.Join(err, response.Body.Close()))
	return response.StatusCode, string(data)
}

func testToken(t *testing.T) {
	for _, server := range []string{"nats://wrong@127.0.0.1:4222", "nats://127.0.0.1:4222"} {
		_, err := try(timeout, "", "nats", "--server", server, "pub", "greeting", "hello")
		require.ErrorContains(t, err, "Authorization Violation")
	}
	_, err := try(timeout, "", "docker", "compose", "exec", "-T", "gateway", "wget", "-qO-", "http://validate:9464/metrics")
	assert.ErrorContains(t, err, "401 Unauthorized")
}

func testMemberEnvironment(t *testing.T) {
	run(t, gangFile("env", "env"), muster("submit", "--wait", "-")...)
	member := run(t, "", muster("logs", "default/env")...)
	require.Contains(t, member, "MUSTER_RANK=1")
	current := readTokens(t)
	_, err := try(timeout, "", "docker", "compose", "exec", "-T", "members", "/opt/compose/muster-token", "nats")
	require.ErrorContains(t, err, "there is no nats token")
	// A member can read the environment of its container's other processes too.
	for _, env := range []string{member, compose(t, "exec", "-T", "members", "env")} {
		for _, secret := range []string{"NATS_URL", "MUSTER_HTTP", current.nats, current.read} {
			assert.NotContains(t, env, secret)
		}
	}

	address := strings.TrimSpace(compose(t, "exec", "-T", "gateway", "hostname", "-i"))
	probe := "timeout 1 nc " + address + " 4280 -e true && echo reached || echo blocked"
	assert.Equal(t, "blocked\n", compose(t, "exec", "-T", "members", "sh", "-c", probe))
	assert.Equal(t, "reached\n", compose(t, "exec", "-T", "nats", "sh", "-c", probe))
}

func testSurvival(t *testing.T) {
	gang := startHeldGang(t, "survivor")
	for _, name := range controlPlane {
		compose(t, "restart", "--no-deps", name)
		requireScheduling(t)
		compose(t, "kill", name)
		compose(t, "start", name)
		requireScheduling(t)
	}

	// The members end while the whole control plane is down.
	compose(t, append([]string{"kill", "advise"}, controlPlane...)...)
	gang.release(t)
	compose(t, "up", "--wait")
	requireSuccess(t, gang.awaitEvents(t))
	gang.requireOneRun(t)
}

// testOtherUser runs a command as another user, as the manual does for a backup.
func testOtherUser(t *testing.T) {
	assert.Contains(t, compose(t, "run", "--rm", "--no-deps", "--user", "1234", "validate", "nodes"), "a-0")
}

func testMembersLost(t *testing.T) {
	gang := startHeldGang(t, "lost")
	compose(t, "restart", "members")

	received := gang.awaitEvents(t)
	end := received[len(received)-1]
	require.Equal(t, events.Failed, end.Kind)
	require.NotNil(t, end.Gang.FirstFailure)
	assert.Equal(t, events.ReasonMemberLost, end.Gang.FirstFailure.Reason)
	requireScheduling(t)
}

func testNewSettings(t *testing.T) {
	gang := startHeldGang(t, "steady")
	current := readTokens(t)
	const token = "0123e4" // NATS reads this token as text only if it is quoted in the configuration.
	t.Setenv("MUSTER_TOKEN", token)
	t.Setenv("MUSTER_PORT", "14222")
	t.Setenv("MUSTER_HTTP_TOKEN", "full")
	t.Setenv("MUSTER_HTTP_READ_TOKEN", "read")
	compose(t, "up", "--wait")
	assert.Equal(t, tokens{nats: token, read: "read", metrics: current.metrics}, readTokens(t))
	status, body := request(t, gatewayURL(t, 1)+submissions, "full", gangFile("posted", "true"))
	assert.Less(t, status, http.StatusMultipleChoices, body)

	run(t, "", "nats", "--server", "nats://"+token+"@127.0.0.1:14222", "pub", "greeting", "hello")
	_, err := try(timeout, "", "nats", "--server", "nats://"+current.nats+"@127.0.0.1:14222", "pub", "greeting", "hello")
	require.ErrorContains(t, err, "Authorization Violation")
	gang.release(t)
	requireSuccess(t, gang.awaitEvents(t))
	gang.requireOneRun(t)
}

func gangFile(name, script string) string {
	return fmt.Sprintf("{name: %q, roles: [{name: worker, count: 2, command: [sh, -c, %q], resources: {cpu: 1}}]}", name, script)
}

// requireScheduling runs a gang from end to end, which shows that the whole pipeline works.
func requireScheduling(t *testing.T) {
	t.Helper()
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		_, err := try(timeout, "", muster("nodes", "--timeout", "2s")...)
		assert.NoError(c, err)
	}, timeout, pollInterval)
	run(t, gangFile(fmt.Sprint("probe-", time.Now().UnixNano()), "true"), muster("submit", "--wait", "-")...)
}

// heldGang is the name of a gang whose members run until they are released. The members log their starts
// and ends to a file in their container, so that the test need not rely on Muster's events.
type heldGang string

func startHeldGang(t *testing.T, name string) heldGang {
	gang := heldGang(name)
	run(t, gangFile(name, fmt.Sprintf(
		"echo began $MUSTER_RANK >>%[1]s; until [ -e %[1]s.released ]; do sleep 0.1; done; echo ended $MUSTER_RANK >>%[1]s", name,
	)), muster("submit", "-")...)
	gang.awaitLog(t, "began 0", "began 1")
	return gang
}

func (gang heldGang) release(t *testing.T) {
	compose(t, "exec", "-T", "members", "touch", string(gang)+".released")
	gang.requireOneRun(t)
}

func (gang heldGang) requireOneRun(t *testing.T) {
	gang.awaitLog(t, "began 0", "began 1", "ended 0", "ended 1")
}

func (gang heldGang) awaitLog(t *testing.T, wantLines ...string) {
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		out, err := try(timeout, "", "docker", "compose", "exec", "-T", "members", "cat", string(gang))
		require.NoError(c, err)
		assert.ElementsMatch(c, wantLines, strings.Split(strings.TrimSpace(out), "\n"))
	}, timeout, pollInterval)
}

// awaitEvents waits for the gang to end, and returns all its events.
func (gang heldGang) awaitEvents(t *testing.T) (received []events.Event) {
	out, err := try(timeout, "", muster("watch", "-o", "json", "default/"+string(gang))...)
	for line := range strings.Lines(out) {
		received = append(received, decode(t, line))
	}
	// watch also exits with 1 for a gang that failed.
	require.True(t, len(received) > 0 && received[len(received)-1].Kind.Final(), "the gang has not ended: %v\n%s", err, out)
	return received
}

func decode(t *testing.T, line string) events.Event {
	e, err := events.Decode([]byte(line))
	require.NoError(t, err, line)
	return e
}

// requireSuccess checks that the events show one successful attempt, in order and with no gap.
func requireSuccess(t *testing.T, received []events.Event) {
	t.Helper()
	var kinds []events.Kind
	for i, e := range received {
		require.Equal(t, i+1, e.Sequence)
		if e.Kind != events.Members && e.Kind != events.Unschedulable {
			kinds = append(kinds, e.Kind)
		}
	}
	require.Equal(t, []events.Kind{events.Queued, events.Placed, events.Bound, events.Running, events.Succeeded}, kinds)
}

package history_test

import (
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/loadtest/history"
)

var oneHost = history.Setup{Nodes: []history.Node{{Cluster: "host", Name: "h-0", Local: true}}}

func connect(t *testing.T, url string) (jetstream.JetStream, jetstream.Stream) {
	js, err := jetstream.New(testkit.Connect(t, url))
	require.NoError(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: events.Stream, Subjects: []string{"muster.events.>"}})
	require.NoError(t, err)
	return js, stream
}

func announce(t *testing.T, js jetstream.JetStream, numbers ...int) {
	for _, n := range numbers {
		body, err := events.Event{ID: strconv.Itoa(n), Kind: events.Members, Subject: "g", Sequence: n, Gang: &events.Gang{}}.MarshalJSON()
		require.NoError(t, err)
		_, err = js.Publish(t.Context(), events.Subject("q", "g", events.Members), body)
		require.NoError(t, err)
	}
}

func TestRecorderOutlivesTheServerAndOwnsUpToAGap(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	server := testkit.Server(t, dir, -1)
	js, _ := connect(t, server.ClientURL())
	announce(t, js, 1) // before the recording
	seen := make(chan int, 10)
	recorder, err := history.Record(t.Context(), js, oneHost, "", func(e events.Event) { seen <- e.Sequence })
	require.NoError(t, err)
	announce(t, js, 2)
	assert.Equal(t, 2, testkit.Receive(t, seen))

	// The store moves on at another port, where the recorder cannot see it.
	port := server.Addr().(*net.TCPAddr).Port
	server.Shutdown()
	server.WaitForShutdown()
	hidden := testkit.Server(t, dir, -1)
	meanwhile, stream := connect(t, hidden.ClientURL())
	announce(t, meanwhile, 3, 3, 4, 5)
	require.NoError(t, stream.DeleteMsg(t.Context(), 5))
	hidden.Shutdown()
	hidden.WaitForShutdown()
	testkit.Server(t, dir, port)

	h, err := recorder.Finish(t.Context())
	require.ErrorContains(t, err, "messages 5 to 5 of MUSTER_EVENTS were gone")
	var numbers []int
	for _, e := range h.Events {
		numbers = append(numbers, e.Event.Sequence)
	}
	assert.Equal(t, []int{2, 3, 3, 5}, numbers)
}

func TestLedgerTellsHowEachMemberEnded(t *testing.T) {
	t.Parallel()
	ledger := filepath.Join(t.TempDir(), "ledger")
	js, _ := connect(t, testkit.Server(t, t.TempDir(), -1).ClientURL())
	recorder, err := history.Record(t.Context(), js, oneHost, ledger, func(events.Event) {})
	require.NoError(t, err)
	for rank, signal := range []syscall.Signal{0, syscall.SIGTERM, syscall.SIGKILL} {
		member := exec.Command("sh", "-c", history.LedgerScript, "member", ledger, []string{"0.01", "60", "60"}[rank], "3")
		member.Env = append(os.Environ(), "MUSTER_GANG_ID=g", "MUSTER_ATTEMPT=1", "MUSTER_NODE=h-0", "MUSTER_RANK="+strconv.Itoa(rank))
		member.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		require.NoError(t, member.Start())
		testkit.Until(t, "it has started", func() bool {
			text, _ := os.ReadFile(ledger)
			return strings.Count(string(text), "started") > rank
		})
		_ = syscall.Kill(-member.Process.Pid, signal) // the first may be gone
		require.Error(t, member.Wait())
		_ = syscall.Kill(-member.Process.Pid, syscall.SIGKILL) // as its shim would
	}

	h, err := recorder.Finish(t.Context())
	require.NoError(t, err)
	require.Len(t, h.Runs, 3)
	for rank, how := range []history.Ending{history.Exited, history.Stopped, ""} {
		assert.Equal(t, how, h.Runs[rank].How)
		assert.Equal(t, how == "", h.Runs[rank].End.IsZero())
		assert.Equal(t, "host", h.Runs[rank].Cluster)
	}
	assert.Equal(t, 3, h.Runs[0].ExitCode)
}

func TestLoadNamesWhatIsWrong(t *testing.T) {
	dir := t.TempDir()
	_, err := history.Load(dir)
	require.ErrorContains(t, err, "is not a saved history")
	require.NoError(t, new(history.History).Save(dir))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "runs.jsonl"), []byte("{}\n{\"rank\": \"one\"}\n"), 0o600))
	_, err = history.Load(dir)
	require.ErrorContains(t, err, "runs.jsonl:2: ")
}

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

var oneHost = history.Setup{Nodes: []history.Node{{Cluster: "host", Name: "h-0", Platform: history.Local}}}

// createEventsStream connects to a server, and creates the events stream unless it exists.
func createEventsStream(t *testing.T, url string) (jetstream.JetStream, jetstream.Stream) {
	js, err := jetstream.New(testkit.Connect(t, url))
	require.NoError(t, err)
	stream, err := js.CreateStream(t.Context(), jetstream.StreamConfig{Name: events.Stream, Subjects: []string{"muster.events.>"}})
	require.NoError(t, err)
	return js, stream
}

func publishEvents(t *testing.T, js jetstream.JetStream, numbers ...int) {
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
	js, _ := createEventsStream(t, server.ClientURL())
	publishEvents(t, js, 1) // The recording has not begun, so it omits this event.
	seen := make(chan int, 10)
	recorder, err := history.Record(t.Context(), js, oneHost, "", func(e events.Event) { seen <- e.Sequence })
	require.NoError(t, err)
	publishEvents(t, js, 2)
	assert.Equal(t, 2, testkit.Receive(t, seen))

	// A server on another port, which the recorder cannot reach, adds four events to the store and deletes the third.
	port := server.Addr().(*net.TCPAddr).Port
	server.Shutdown()
	server.WaitForShutdown()
	hidden := testkit.Server(t, dir, -1)
	hiddenJS, stream := createEventsStream(t, hidden.ClientURL())
	publishEvents(t, hiddenJS, 3, 3, 4, 5)
	require.NoError(t, stream.DeleteMsg(t.Context(), 5))
	hidden.Shutdown()
	hidden.WaitForShutdown()
	testkit.Server(t, dir, port)

	recorded, err := recorder.Finish(t.Context())
	require.ErrorContains(t, err, "messages 5 to 5 of MUSTER_EVENTS were gone")
	var numbers []int
	for _, e := range recorded.Events {
		numbers = append(numbers, e.Event.Sequence)
	}
	assert.Equal(t, []int{2, 3, 3, 5}, numbers)
}

func TestLedgerTellsHowEachMemberEnded(t *testing.T) {
	t.Parallel()
	ledger := filepath.Join(t.TempDir(), "ledger")
	js, _ := createEventsStream(t, testkit.Server(t, t.TempDir(), -1).ClientURL())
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
		_ = syscall.Kill(-member.Process.Pid, signal) // The first member may have exited already.
		require.Error(t, member.Wait())
		_ = syscall.Kill(-member.Process.Pid, syscall.SIGKILL) // A shim would kill the member's remaining processes too.
	}

	recorded, err := recorder.Finish(t.Context())
	require.NoError(t, err)
	require.Len(t, recorded.Runs, 3)
	for rank, ending := range []history.Ending{history.Exited, history.Stopped, ""} {
		assert.Equal(t, ending, recorded.Runs[rank].Ending)
		assert.Equal(t, ending == "", recorded.Runs[rank].End.IsZero())
		assert.Equal(t, "host", recorded.Runs[rank].Cluster)
	}
	assert.Equal(t, 3, recorded.Runs[0].ExitCode)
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

package logs

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	logstore "github.com/muster-scheduler/muster/internal/state/logs"
)

const installation marks.Installation = "ours"

var attempt = cluster.Attempt{Ref: gang.Ref{Queue: "q", ID: "01MAPSQ9WBZFT0YSGN00010000"}, Number: 1}

// fakeServer is an API server that has one node and one running member, whose rank is 0.
type fakeServer struct {
	// output is what the member has written, and lastWords is what it writes once stopped is closed.
	output, lastWords string
	stopped           chan struct{}
}

func (s *fakeServer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case r.URL.Query().Has("sendInitialEvents"):
		w.WriteHeader(http.StatusBadRequest) // The informer falls back to a list.
	case r.URL.Query().Has("watch"):
		<-r.Context().Done()
	case r.URL.Path == "/readyz":
		w.WriteHeader(http.StatusOK)
	case r.URL.Path == "/api/v1/nodes":
		_, _ = io.WriteString(w, `{"kind": "NodeList", "apiVersion": "v1", "items": [{"metadata": {"name": "n1"}}]}`)
	case r.URL.Path == "/api/v1/pods":
		_ = json.NewEncoder(w).Encode(corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, Items: []corev1.Pod{memberPod()}})
	case strings.HasSuffix(r.URL.Path, "/log"):
		s.serveLog(w, r)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

func (s *fakeServer) serveLog(w http.ResponseWriter, r *http.Request) {
	output := s.output
	if count, err := strconv.Atoi(r.URL.Query().Get("tailLines")); err == nil {
		lines := slices.Collect(strings.Lines(output))
		output = strings.Join(lines[max(len(lines)-count, 0):], "")
	}
	if limit, err := strconv.Atoi(r.URL.Query().Get("limitBytes")); err == nil {
		output = output[:min(limit, len(output))]
	}
	_, _ = io.WriteString(w, output)
	if !r.URL.Query().Has("follow") {
		return
	}
	_ = http.NewResponseController(w).Flush()
	select {
	case <-s.stopped:
		_, _ = io.WriteString(w, s.lastWords)
	case <-r.Context().Done():
	}
}

func memberPod() corev1.Pod {
	record := new(gang.Record)
	record.Members = make([]gang.Member, 1)
	record.Roles = make([]model.Role, 1)
	return corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   "ml",
			Name:        marks.CreatedPodName(attempt, 0),
			Annotations: installation.PodAnnotations(attempt, cluster.Member{Record: record}),
		},
		Spec:   corev1.PodSpec{NodeName: "n1", Containers: []corev1.Container{{Name: "main"}}},
		Status: corev1.PodStatus{Phase: corev1.PodRunning},
	}
}

// newReader starts the server, and returns a Reader whose cache has the server's node and Pod.
func newReader(t *testing.T, fake *fakeServer) *Reader {
	server := httptest.NewServer(fake)
	t.Cleanup(server.Close)
	settings := &config.Kubernetes{Kubeconfig: filepath.Join(t.TempDir(), "kubeconfig")}
	const kubeconfig = "{current-context: c, contexts: [{name: c, context: {cluster: c}}], clusters: [{name: c, cluster: {server: %q}}]}"
	require.NoError(t, os.WriteFile(settings.Kubeconfig, fmt.Appendf(nil, kubeconfig, server.URL), 0o600))
	client, err := api.NewClient(settings)
	require.NoError(t, err)
	cached := cache.New(client, cache.Options{
		Settings:     settings,
		Installation: installation,
		OnMemberPod:  func(cluster.Attempt, cluster.Handle, *corev1.Pod) {},
		Log:          slog.New(slog.DiscardHandler),
	})
	go cached.Run(t.Context())
	isFilled := func() bool { return len(cached.PodsOfAttempt(attempt)) == 1 && len(cached.Nodes.All()) == 1 }
	require.Eventually(t, isFilled, time.Minute, 10*time.Millisecond)
	return &Reader{API: client, Cache: cached, Installation: installation}
}

func TestReadResumesAtTheCursor(t *testing.T) {
	reader := newReader(t, &fakeServer{output: "one\ntwo\n"})
	readFrom := func(offset int64) []query.LogChunk {
		chunks, err := reader.Read(t.Context(), attempt, query.LogCursor{Offsets: map[int]int64{0: offset}}, 1000)
		require.NoError(t, err)
		return chunks
	}
	assert.Equal(t, []query.LogChunk{{Rank: 0, Data: []byte("two\n")}}, readFrom(4))
	assert.Empty(t, readFrom(100))
	assert.Equal(t, map[int]bool{0: true}, reader.Ranks(attempt))
}

// saveAndStop saves the log of a member that has written output, and that writes "bye\n" when it is stopped.
func saveAndStop(t *testing.T, output string) (beforeStop, atEnd logstore.Tail) {
	fake := &fakeServer{output: output, lastWords: "bye\n", stopped: make(chan struct{})}
	saver := NewSaver(newReader(t, fake), config.Pool{}, slog.New(slog.DiscardHandler))
	saved := make(chan logstore.Tail, 2)
	err := saver.Save(t.Context(), attempt, []cluster.Handle{{Namespace: "ml"}}, func(_ context.Context, tail logstore.Tail) error {
		saved <- tail
		return nil
	})
	close(fake.stopped)
	require.NoError(t, err)
	require.Eventually(t, func() bool { return len(saved) == 2 }, time.Minute, 10*time.Millisecond)
	beforeStop = <-saved
	atEnd = <-saved
	return beforeStop, atEnd
}

func TestAShortLogIsSavedWholeBeforeAndAfterAStop(t *testing.T) {
	beforeStop, atEnd := saveAndStop(t, "hello\n")
	assert.Equal(t, logstore.Tail{Data: []byte("hello\n")}, beforeStop)
	assert.Equal(t, logstore.Tail{Data: []byte("hello\nbye\n")}, atEnd)
}

func TestALongLogIsSavedFromItsEnd(t *testing.T) {
	line := strings.Repeat("x", 99) + "\n"
	beforeStop, atEnd := saveAndStop(t, strings.Repeat(line, 10_000)+"last\n")
	for ending, tail := range map[string]logstore.Tail{"x\nlast\n": beforeStop, "last\nbye\n": atEnd} {
		require.Len(t, tail.Data, maxTail)
		assert.Equal(t, ending, string(tail.Data[maxTail-len(ending):]))
		assert.GreaterOrEqual(t, tail.Start, int64(unknownStart))
	}
}

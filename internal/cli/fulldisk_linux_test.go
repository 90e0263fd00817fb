//go:build e2e

package cli_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// diskHost has its folder "data" on a small tmpfs, so it needs root.
type diskHost struct {
	*host
	log *sharedLog
}

// sharedLog is a process's output, which the test reads while it runs.
type sharedLog struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *sharedLog) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *sharedLog) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

func newDiskHost(t *testing.T) diskHost {
	h := diskHost{newHost(t), new(sharedLog)}
	require.NoError(t, os.Mkdir(h.path("data"), 0o700))
	require.NoError(t, syscall.Mount("tmpfs", h.path("data"), "tmpfs", 0, "size=64m"))
	t.Cleanup(func() {
		assert.NoError(t, syscall.Unmount(h.path("data"), syscall.MNT_DETACH))
		if t.Failed() {
			t.Log(h.log)
		}
	})
	return h
}

func (h diskHost) fill() {
	filler, err := os.Create(h.path("data/filler"))
	require.NoError(h, err)
	for block := make([]byte, 64<<10); err == nil; {
		_, err = filler.Write(block)
	}
	require.ErrorIs(h, err, syscall.ENOSPC)
	require.NoError(h, filler.Close())
}

func (h diskHost) free() { require.NoError(h, os.Remove(h.path("data/filler"))) }

func (h diskHost) launch(args ...string) *exec.Cmd {
	cmd := h.command(args...)
	cmd.Env = append(cmd.Env, "TMPDIR="+h.path("data"))
	cmd.Stdout, cmd.Stderr = h.log, h.log
	require.NoError(h, cmd.Start())
	h.Cleanup(func() { _ = cmd.Wait() })
	return cmd
}

func (h diskHost) awaitLog(text string, times int) {
	h.Helper()
	testkit.Until(h, "Muster has said: "+text, func() bool { return strings.Count(h.log.String(), text) >= times })
}

func (h diskHost) awaitReady() {
	h.awaitLines("data/env", 1)
	h.url = strings.TrimPrefix(h.lines("data/env")[0], "NATS_URL=")
}

const (
	paused  = "Muster pauses until the disk has room"
	resumed = "the disk has room again"
)

// gangLoad submits gangs one at a time, and remembers how each should end.
type gangLoad struct {
	t      *testing.T
	client *client.Client
	want   map[string]events.Kind
}

// submit retries until a gang is accepted. One gang in five waits for a member that never comes, and is ended by a timer.
func (l *gangLoad) submit(ctx context.Context) {
	const half = `{queue: q, jobSetId: s, jobs: [{annotations: {armadaproject.io/gangId: g%d, armadaproject.io/gangCardinality: 2},
  podSpec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}]}`
	file, end := "annotations: {muster.dev/simulated-duration: 100ms}\nroles: [{count: 3, resources: {cpu: 1}}]", events.Succeeded
	if len(l.want)%5 == 0 {
		file, end = fmt.Sprintf(half, len(l.want)), events.Failed
	}
	submission := events.Submission{ID: fmt.Sprint(len(l.want)), File: []byte(file)}
	verdict, err := l.client.Submit(ctx, "q", submission)
	for err != nil && ctx.Err() == nil {
		time.Sleep(50 * time.Millisecond)
		verdict, err = l.client.Submit(ctx, "q", submission)
	}
	if assert.NoError(l.t, err) && assert.Empty(l.t, verdict.Verdict.Errors) {
		l.want[verdict.Verdict.Gangs[0].ID] = end
	}
}

// The disk fills again and again, at whatever point the gangs and their timers have reached.
func TestFullDiskLosesNothingUnderLoad(t *testing.T) {
	h := newDiskHost(t)
	h.write("sim.yaml", "assemblyTimeout: 1s\nclusters: [{name: sim, simulated: {nodes: [{name: n, count: 8, resources: {cpu: 8}}]}}]")
	h.launch("dev", "--data", "data", "--port", "0", "--config", "sim.yaml")
	h.awaitReady()
	nc := testkit.Connect(t, h.url)
	c, err := client.New(nc)
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Patience)
	defer cancel()

	load := &gangLoad{t: t, client: c, want: map[string]events.Kind{}}
	for round := 1; round <= 4 && !t.Failed(); round++ {
		for range 7 {
			load.submit(ctx)
		}
		var submitting sync.WaitGroup
		submitting.Go(func() {
			for strings.Count(h.log.String(), resumed) < round && ctx.Err() == nil {
				load.submit(ctx)
			}
		})
		h.fill()
		h.awaitLog(paused, round)
		if round == 1 {
			// The timers fall due, and the leases run out, while nothing can be written.
			due := time.Now().Add(4 * time.Second)
			testkit.Until(t, "they are due", func() bool { return time.Now().After(due) })
		}
		h.free()
		submitting.Wait()
	}

	want := load.want
	filter := client.Filter{Queue: "q"}
	for id := range want {
		filter.Gangs = append(filter.Gangs, id)
	}
	got, eventCounts := map[string]events.Kind{}, map[string]int{}
	require.NoError(t, c.Watch(ctx, filter, func(e events.Event) error {
		eventCounts[e.Subject]++
		assert.Equal(t, eventCounts[e.Subject], e.Sequence, "a story has no gap")
		got[e.Subject] = e.Kind
		return nil
	}))
	assert.Equal(t, want, got)
	js, err := jetstream.New(nc)
	require.NoError(t, err)
	stream, err := js.Stream(ctx, events.Stream)
	require.NoError(t, err)
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(events.Subject("q", "", events.Queued)))
	require.NoError(t, err)
	assert.Len(t, info.State.Subjects, len(want)-(len(want)+4)/5, "no submission ran twice")
}

func TestFullDiskAtTheStartIsWaitedOut(t *testing.T) {
	h := newDiskHost(t)
	h.fill()
	dev := h.launch("dev", "--data", "data", "--port", "0")
	h.awaitLog("the disk is full", 1)
	h.free()
	h.awaitReady()
	h.muster("submit", "gang.yaml")
	h.awaitRunning()

	h.fill()
	h.kill(dev)
	require.NoError(t, os.Remove(h.path("data/env")))
	h.free()
	h.fill() // This also takes the room that the env file had.
	h.launch("dev", "--data", "data", "--port", "0")
	h.awaitLog("the disk is full", 2)
	h.write("go", "")
	h.awaitLines("ends", 3)
	h.free()
	h.awaitReady()
	h.assertGangRanOnce()
}

func TestFullDiskOnlyPausesRun(t *testing.T) {
	h := newDiskHost(t)
	run := h.launch("run", "gang.yaml")
	h.awaitLog("running", 1)
	h.fill()
	h.write("go", "")
	h.awaitLines("ends", 3)
	h.free()
	h.awaitLog("default/g  succeeded", 1)
	require.NoError(t, run.Wait())
}

package app_test

import (
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cli/backup"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// moveTo points the pipeline's clients, and services that start later, at another server.
func (p *pipeline) moveTo(s *server.Server) {
	var err error
	p.server, p.nc = s, testkit.Connect(p, s.ClientURL())
	p.js, err = jetstream.New(p.nc, jetstream.WithDefaultTimeout(testkit.Patience))
	require.NoError(p, err)
	p.client, err = client.New(p.nc)
	require.NoError(p, err)
}

func (p *pipeline) enqueue(subject, body string) uint64 {
	ack, err := p.js.Publish(p.ctx(), subject, []byte(body))
	require.NoError(p, err)
	return ack.Sequence
}

// gangOf waits for the verdict on the submission with that sequence.
func (p *pipeline) gangOf(seq uint64) (id string) {
	testkit.Until(p, "there is a verdict", func() bool {
		for _, msg := range p.stored() {
			if e, err := events.Decode(msg.Data); err == nil && e.Verdict != nil && e.Verdict.StreamSeq == seq {
				require.Len(p, e.Verdict.Gangs, 1)
				id = e.Verdict.Gangs[0].ID
			}
		}
		return id != ""
	})
	return id
}

// save waits for the server to see that stopped services are gone.
func (p *pipeline) save() string {
	dir := filepath.Join(p.TempDir(), "backup")
	testkit.Until(p, "the backup is taken", func() bool {
		_, err := backup.Save(p.ctx(), p.js, dir)
		if err != nil {
			require.ErrorIs(p, err, backup.ErrServicesRunning)
		}
		return err == nil
	})
	return dir
}

func TestGangsGoOnFromABackup(t *testing.T) {
	goOnFromABackup(newPipeline(t, twoRacks), testkit.Server(t, t.TempDir(), -1), 2*time.Second)
}

// goOnFromABackup gives a gang a deadline that far ahead, which is to pass after the backup has been restored.
func goOnFromABackup(p *pipeline, empty *server.Server, deadline time.Duration) {
	services := p.serve(app.Services()...)
	once := short("finished", 1, 1, quick, "clientId: once")
	finished := p.submit(once)
	p.await(finished, events.Succeeded)
	running := p.submit(short("running", 4, 4))
	p.await(running, events.Running)
	queued := p.submit(short("queued", 2, 4, quick))
	p.await(queued, events.Unschedulable)
	half := armada(job{gang: "halves", cardinality: 2, annotations: "muster.dev/simulated-duration: 0s"})
	waiting := p.submit(half)
	p.await(waiting, events.Waiting)
	_, err := backup.Save(p.ctx(), p.js, filepath.Join(p.TempDir(), "early"))
	require.ErrorIs(p, err, backup.ErrServicesRunning)
	services.Close()

	// With no assemble left to take it, the deadline is in the backup even if it has passed.
	p.config.AssemblyTimeout = deadline
	services = p.serve("validate", "assemble")
	late := p.submit(armada(job{gang: "late", cardinality: 2}))
	due := p.await(late, events.Waiting).Gang.Deadline
	services.Close()
	unhandled := p.enqueue(events.SubmitSubject("q"), short("unhandled", 1, 1, quick))
	dir, told := p.save(), p.stored()
	_, err = backup.Restore(p.ctx(), p.js, dir, 0)
	require.ErrorIs(p, err, backup.ErrNotEmpty)

	p.moveTo(empty)
	_, err = backup.Restore(p.ctx(), p.js, dir, 0)
	require.NoError(p, err)
	p.Logf("restored %s before the deadline", time.Until(due))
	assert.Equal(p, told, p.stored(), "with their sequences and times")
	intakeBucket, err := p.js.Stream(p.ctx(), "KV_MUSTER_INTAKE")
	require.NoError(p, err)
	claim, err := intakeBucket.GetLastMsgForSubject(p.ctx(), "$KV.MUSTER_INTAKE."+string(intake.ClientKey("q", "once")))
	require.NoError(p, err)
	assert.Equal(p, kv.Retention.String(), claim.Header.Get(jetstream.MsgTTLHeader))

	p.serve(app.Services()...)
	again := p.verdict(once)
	assert.True(p, again.Duplicate)
	assert.Equal(p, finished, again.Gangs[0].ID)
	assert.Equal(p, unhandled+1, again.StreamSeq)
	assert.Equal(p, waiting, p.submit(half))
	assert.Equal(p, events.StateRunning, p.get(running).State)
	assert.Equal(p, events.StateQueued, p.get(queued).State, "the running gang still has its room")
	p.cancel(running)
	for _, id := range []string{queued, waiting, p.gangOf(unhandled)} {
		p.await(id, events.Succeeded)
	}
	end := p.await(late, events.Failed)
	assert.Equal(p, events.ReasonAssemblyTimeout, end.Gang.Reason)
	assert.False(p, end.Time.Before(due))
	assert.Len(p, p.check(), 14, "six gangs and eight verdicts")
}

func TestAFailedRestoreLeavesNothing(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve().Close()
	dir := p.save()
	files, err := filepath.Glob(filepath.Join(dir, "*"))
	require.NoError(t, err)
	for _, path := range append(files, dir) {
		info, err := os.Stat(path)
		require.NoError(t, err)
		assert.Zero(t, info.Mode().Perm()&0o077, "%s is private", path)
	}

	// Somebody else's stream has the same subjects as the stream that is restored last.
	p.moveTo(testkit.Server(t, t.TempDir(), -1))
	_, err = p.js.CreateStream(p.ctx(), jetstream.StreamConfig{Name: "OTHER", Subjects: []string{"muster.work.>"}})
	require.NoError(t, err)
	_, err = backup.Restore(p.ctx(), p.js, dir, 0)
	require.ErrorContains(t, err, "restore MUSTER_WORK")
	assert.Equal(t, []string{"OTHER"}, p.streamNames())

	require.NoError(t, os.Truncate(filepath.Join(dir, "MUSTER_WORK.snapshot"), 10))
	_, err = backup.Restore(p.ctx(), p.js, dir, 0)
	require.ErrorContains(t, err, "MUSTER_WORK.snapshot is damaged")
}

func TestNoBackupIsKeptOfAStoreThatChanged(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.serve().Close()
	// Once the snapshots have begun, this writes to the store as a service with no consumer would.
	dir := filepath.Join(t.TempDir(), "backup")
	_, err := backup.Save(p.ctx(), snapshotHook{p.js, func() {
		if _, err := os.Stat(dir); err == nil {
			p.enqueue("$KV.MUSTER_CONTROL.lease.bind.sim", "{}")
		}
	}}, dir)
	require.ErrorContains(t, err, "changed during the backup")
	assert.NoDirExists(t, dir)
}

// snapshotHook runs beforeSnapshot before each call for a snapshot.
type snapshotHook struct {
	jetstream.JetStream
	beforeSnapshot func()
}

func (m snapshotHook) Options() jetstream.JetStreamOptions {
	m.beforeSnapshot()
	return m.JetStream.Options()
}

func (p *pipeline) streamNames() (names []string) {
	list := p.js.StreamNames(p.ctx())
	for name := range list.Name() {
		names = append(names, name)
	}
	require.NoError(p, list.Err())
	slices.Sort(names)
	return names
}

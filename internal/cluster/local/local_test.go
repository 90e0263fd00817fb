package local_test

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 3 && os.Args[1] == local.ShimCommand {
		if err := local.Shim(os.Args[2]); err != nil {
			log.Fatal(err)
		}
		return
	}
	for _, name := range []string{"NATS_URL", "MUSTER_HTTP", "MUSTER_HTTP_TOKEN", "MUSTER_HTTP_READ_TOKEN", "MUSTER_METRICS_TOKEN", "HARMLESS"} {
		if err := os.Setenv(name, "the host's "+name); err != nil {
			log.Fatal(err)
		}
	}
	if err := os.Unsetenv("CUDA_VISIBLE_DEVICES"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}

// fixture is a cluster and, once newGang has made it, one gang on that cluster.
type fixture struct {
	*testing.T
	*local.Cluster
	// dir is the cluster's folder, and work is where members run.
	dir, work string
	attempt   cluster.Attempt
	members   []cluster.Member
}

// newFixture returns a new cluster, and a gang with a member for each container.
func newFixture(t *testing.T, containers ...corev1.Container) *fixture {
	t.Parallel()
	return openCluster(t, t.TempDir()).newGang("n", containers...)
}

// openCluster returns a cluster that has the nodes n and m, with 4 GPUs each, and no gang.
func openCluster(t *testing.T, dir string) *fixture { return openClusterWith(t, dir, config.Local{}) }

func openClusterWith(t *testing.T, dir string, settings config.Local) *fixture {
	gpus := corev1.ResourceList{gpu: resource.MustParse("4")}
	settings.Nodes = []config.NodeGroup{{Name: "n", Resources: gpus}, {Name: "m", Resources: gpus}}
	c, err := local.Open(dir, &settings)
	require.NoError(t, err)
	return &fixture{T: t, Cluster: c, dir: dir}
}

const gpu = "nvidia.com/gpu"

var gangsMade atomic.Uint64

// newGang returns a fixture for another gang on the same cluster, with a member for each container and a grace period of an hour.
func (f *fixture) newGang(node string, containers ...corev1.Container) *fixture {
	g := &fixture{T: f.T, Cluster: f.Cluster, dir: f.dir, work: f.TempDir()}
	r := &gang.Record{ID: ids.Gang(ids.Submission(time.Now(), gangsMade.Add(1)), 0), Spec: model.Spec{Queue: "q", Name: "g"}, Attempt: 1}
	for i, c := range containers {
		c.WorkingDir = cmp.Or(c.WorkingDir, g.work)
		pod := corev1.PodSpec{Containers: []corev1.Container{c}, TerminationGracePeriodSeconds: new(int64(3600))}
		template, err := json.Marshal(model.Template{Annotations: map[string]string{"a": "job {JobId}"}, Spec: pod})
		require.NoError(f, err)
		r.Roles = append(r.Roles, model.Role{Count: 1, Min: 1, Template: template, Needs: model.Needs{Requests: model.ResourcesOf(c.Resources.Requests)}})
		r.Members = append(r.Members, gang.Member{Slot: gang.Slot{Role: i, Cluster: "c", Node: node}, Status: gang.Status{State: events.MemberPending}})
	}
	var err error
	g.attempt = cluster.AttemptOf(r)
	g.members, err = cluster.Members(r, "c")
	require.NoError(f, err)
	return g
}

func (f *fixture) withGrace(seconds int64) *fixture {
	for i := range f.members {
		template := *f.members[i].Template
		template.Spec.TerminationGracePeriodSeconds = &seconds
		f.members[i].Template = &template
	}
	return f
}

func (f *fixture) start() {
	require.NoError(f, f.prepare())
	require.NoError(f, f.Start(f.Context(), f.attempt, f.members))
}

func (f *fixture) status(rank int) gang.Status {
	members, err := f.Observe(f.Context(), f.attempt, nil)
	require.NoError(f, err)
	return members[rank]
}

// memberFile is the path of a file in the folder of rank 0.
func (f *fixture) memberFile(name string) string {
	return filepath.Join(f.dir, "gangs", f.attempt.String(), "0", name)
}

// awaitFile waits for a line that a member writes to a file, and returns it.
func (f *fixture) awaitFile(name string) string {
	var text []byte
	testkit.Until(f, "a member has written "+name, func() bool {
		text, _ = os.ReadFile(filepath.Join(f.work, name))
		return bytes.HasSuffix(text, []byte("\n"))
	})
	return strings.TrimSpace(string(text))
}

func (f *fixture) pid(name string) int {
	pid, err := strconv.Atoi(f.awaitFile(name))
	require.NoError(f, err)
	return pid
}

// waitForRelease is a script that waits for [fixture.release].
const waitForRelease = "until [ -e go ]; do sleep 0.02; done"

func (f *fixture) release() {
	require.NoError(f, os.WriteFile(filepath.Join(f.work, "go"), nil, 0o600))
}

func (f *fixture) prepare() error {
	_, err := f.Prepare(f.Context(), f.attempt, f.members)
	return err
}

func (f *fixture) stop(rank int) {
	_, err := f.Stop(f.Context(), f.attempt, []cluster.Handle{{Rank: rank}})
	require.NoError(f, err)
}

// awaitEnd waits for a member's end, and returns its status and output.
func (f *fixture) awaitEnd(rank int) (status gang.Status, output string) {
	testkit.Until(f, "the member has ended", func() bool {
		status = f.status(rank)
		return status.State.Ended()
	})
	chunks, err := f.Logs(f.Context(), f.attempt, query.LogCursor{Rank: &rank}, 1<<20)
	require.NoError(f, err)
	for _, chunk := range chunks {
		output += string(chunk.Data)
	}
	return status, output
}

func shell(script string, env ...corev1.EnvVar) corev1.Container {
	return corev1.Container{Command: []string{"sh", "-c"}, Args: []string{script}, Env: env}
}

// escapeDollars keeps a script's $$ from being expanded to $.
func escapeDollars(script string) string { return strings.ReplaceAll(script, "$", "$$") }

func TestAMemberStartsOnceAndNeverAfterAStop(t *testing.T) {
	f := newFixture(t, shell("echo ran; exit 3"), shell("echo ran"))
	require.NoError(t, f.prepare())
	f.stop(1)
	var binders sync.WaitGroup
	for range 4 {
		binders.Go(func() { assert.NoError(t, f.Start(t.Context(), f.attempt, f.members)) })
	}
	binders.Wait()

	status, output := f.awaitEnd(0)
	assert.Equal(t, new(3), status.ExitCode)
	assert.Equal(t, "ran\n", output)
	status, output = f.awaitEnd(1)
	assert.Equal(t, gang.Status{State: events.MemberStopped}, status)
	assert.Empty(t, output)
}

func TestAProgramThatCannotBeExecutedNeverStarted(t *testing.T) {
	program := filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(program, []byte{0}, 0o700))
	f := newFixture(t, corev1.Container{Command: []string{"./program"}, WorkingDir: filepath.Dir(program)})
	require.NoError(t, f.prepare())
	require.NoError(t, f.Start(t.Context(), f.attempt, f.members))
	status, _ := f.awaitEnd(0)
	assert.Equal(t, events.MemberFailed, status.State)
	assert.False(t, status.Started)
	assert.Contains(t, status.Message, program)
}

func TestVariables(t *testing.T) {
	f := newFixture(t, shell(`echo '$(A) $(B) $(C)' $((1 + 2))`,
		corev1.EnvVar{Name: "A", Value: "$(MUSTER_RANK)-$(B)"},
		corev1.EnvVar{Name: "B", Value: "$$$(MUSTER_NODE)"},
		corev1.EnvVar{Name: "C", ValueFrom: &corev1.EnvVarSource{FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['a']"}}},
	))
	require.NoError(t, f.prepare())
	require.NoError(t, f.Start(t.Context(), f.attempt, f.members))
	_, output := f.awaitEnd(0)
	assert.Equal(t, "0-$(B) $n job "+f.members[0].JobID()+" 3\n", output)
}

func TestMembersInheritNoCredential(t *testing.T) {
	// On Linux, a member can read its shim's environment too.
	f := newFixture(t, shell(`{ env; tr '\0' '\n' </proc/$PPID/environ; } 2>/dev/null | grep "the host's" | sort -u`))
	require.NoError(t, f.prepare())
	require.NoError(t, f.Start(t.Context(), f.attempt, f.members))
	_, output := f.awaitEnd(0)
	assert.Equal(t, "HARMLESS=the host's HARMLESS\n", output)
}

func TestRefusals(t *testing.T) {
	doubling := []corev1.EnvVar{{Name: "A", Value: "xx"}}
	for range 60 {
		doubling = append(doubling, corev1.EnvVar{Name: "A", Value: "$(A)$(A)"})
	}
	for message, c := range map[string]corev1.Container{
		"no command":       {Image: "nginx"},
		"needs Kubernetes": shell("", corev1.EnvVar{Name: "A", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{}}}),
		"limit of 1 MiB":   shell("", doubling...),
		"workingDir":       {Command: []string{"true"}, WorkingDir: "/no/such/folder"},
	} {
		t.Run(message, func(t *testing.T) {
			var failures cluster.StartFailures
			require.ErrorAs(t, newFixture(t, shell(""), c).prepare(), &failures)
			assert.Equal(t, 1, failures[0].Rank)
			assert.Contains(t, failures[0].Why, message)
		})
	}
}

func TestMembersInheritWhatAShellWouldDrop(t *testing.T) {
	t.Setenv("BASH_FUNC_module%%", "() { :; }")
	f := openCluster(t, t.TempDir()).newGang("n", corev1.Container{Command: []string{"env"}})
	f.start()
	_, output := f.awaitEnd(0)
	assert.Contains(t, output, "BASH_FUNC_module%%=() { :; }\n")
	assert.NotContains(t, output, "MUSTER_FOLDER")
}

func TestTimesAreTheMembersOwn(t *testing.T) {
	f := newFixture(t, shell("sleep 0.1; touch ended"))
	before := time.Now()
	f.start()
	status, _ := f.awaitEnd(0)
	ended, err := os.Stat(filepath.Join(f.work, "ended"))
	require.NoError(t, err)
	assert.WithinRange(t, status.StartedAt, before, ended.ModTime())
	assert.WithinRange(t, status.EndedAt, ended.ModTime(), time.Now())
	assert.Equal(t, status, f.status(0), "a later look finds the same times")
}

// A host that goes down leaves a status of "running" and a free lock.
func TestALostMemberEndedAtItsLastSignOfLife(t *testing.T) {
	f := newFixture(t, shell(""))
	require.NoError(t, f.prepare())
	began := time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	status := `{"node":"n","startedAt":"2026-01-02T03:04:05Z","state":"running","started":true}`
	require.NoError(t, os.WriteFile(f.memberFile("status.json"), []byte(status), 0o600))
	require.NoError(t, os.Symlink("shim", f.memberFile("claim")))
	for path, age := range map[string]time.Duration{
		f.memberFile("lock"): 0, f.memberFile("log"): time.Minute, filepath.Join(f.dir, "usage", f.attempt.String()+"@0"): time.Hour,
	} {
		require.NoError(t, os.WriteFile(path, nil, 0o600))
		require.NoError(t, os.Chtimes(path, time.Time{}, began.Add(age)))
	}
	lost := f.status(0)
	assert.Equal(t, events.ReasonMemberLost, lost.Reason)
	assert.Equal(t, began, lost.StartedAt)
	assert.Equal(t, began.Add(time.Hour), lost.EndedAt)
}

func TestAStatusThatCannotBeReadIsNoLoss(t *testing.T) {
	f := newFixture(t, shell(""))
	require.NoError(t, f.prepare())
	require.NoError(t, os.Symlink("shim", f.memberFile("claim")))
	require.NoError(t, os.Mkdir(f.memberFile("status.json"), 0o700))
	_, err := f.Observe(t.Context(), f.attempt, nil)
	require.ErrorContains(t, err, "status.json")
}

func TestTidyRemovesOnlyWhatHasLongEnded(t *testing.T) {
	f := newFixture(t, shell(""))
	first, second := f.attempt, cluster.Attempt{Ref: f.attempt.Ref, Number: 2}
	folder := func(a cluster.Attempt) string { return filepath.Join(f.dir, "gangs", a.String()) }
	age := func(a cluster.Attempt) {
		require.NoError(t, os.Chtimes(folder(a), time.Time{}, time.Now().AddDate(0, -1, 0)))
	}
	var record gang.Record
	cleanUp := func() {
		require.NoError(t, f.CleanUp(t.Context(), func(context.Context, gang.Ref) (gang.Record, error) { return record, nil }))
	}
	for _, a := range []cluster.Attempt{first, second} {
		_, err := f.Stop(t.Context(), a, []cluster.Handle{{Rank: 0}})
		require.NoError(t, err)
		age(a)
	}
	cleanUp()
	require.DirExists(t, folder(first), "nobody has seen its end")

	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	require.ErrorIs(t, f.Watch(ctx, func(cluster.Attempt) {
		if active, _ := os.ReadDir(filepath.Join(f.dir, "active")); len(active) == 0 {
			cancel()
		}
	}), context.Canceled)
	age(first)
	cleanUp()
	require.DirExists(t, folder(first), "the end of its last attempt has only just been seen")

	age(second)
	record.State = events.StateQueued
	cleanUp()
	require.DirExists(t, folder(first), "its gang goes on")

	record = gang.Record{}
	cleanUp()
	require.NoDirExists(t, folder(first))
	require.NoDirExists(t, folder(second))
}

package local_test

import (
	"encoding/json"
	"log"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/config"
	"github.com/muster-scheduler/muster/internal/gang"
	"github.com/muster-scheduler/muster/internal/ids"
	"github.com/muster-scheduler/muster/internal/query"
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
	m.Run()
}

type fixture struct {
	*testing.T
	*local.Cluster
	dir     string
	attempt cluster.Attempt
	members []cluster.Member
}

// newFixture is a gang with a member for each container.
func newFixture(t *testing.T, containers ...corev1.Container) *fixture {
	t.Parallel()
	f := &fixture{T: t, dir: t.TempDir()}
	r := &gang.Record{ID: ids.Gang(ids.Submission(time.Now(), 1), 0), Spec: gang.Spec{Queue: "q", Name: "g"}, Attempt: 1}
	for i, c := range containers {
		template, err := json.Marshal(gang.Template{Annotations: map[string]string{"a": "job {JobId}"}, Spec: corev1.PodSpec{Containers: []corev1.Container{c}}})
		require.NoError(t, err)
		r.Roles = append(r.Roles, gang.Role{Count: 1, Min: 1, Template: template})
		r.Members = append(r.Members, gang.Member{Slot: gang.Slot{Role: i, Cluster: "c", Node: "n"}, Status: gang.Status{State: events.MemberPending}})
	}
	var err error
	f.Cluster, err = local.Open(f.dir, &config.Local{Nodes: []config.NodeGroup{{Name: "n"}}})
	require.NoError(t, err)
	f.attempt = cluster.AttemptOf(r)
	f.members, err = cluster.Members(r, "c")
	require.NoError(t, err)
	return f
}

func (f *fixture) prepare() error {
	_, err := f.Prepare(f.Context(), f.attempt, f.members)
	return err
}

func (f *fixture) stop(rank int) {
	_, err := f.Stop(f.Context(), f.attempt, []cluster.Handle{{Rank: rank}})
	require.NoError(f, err)
}

// ended waits for a member's end, and returns its status and output.
func (f *fixture) ended(rank int) (status gang.Status, output string) {
	testkit.Until(f, "the member has ended", func() bool {
		members, err := f.Observe(f.Context(), f.attempt, nil)
		require.NoError(f, err)
		status = members[rank]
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

func TestAMemberStartsOnceAndNeverAfterAStop(t *testing.T) {
	f := newFixture(t, shell("echo ran; exit 3"), shell("echo ran"))
	require.NoError(t, f.prepare())
	f.stop(1)
	var binders sync.WaitGroup
	for range 4 {
		binders.Go(func() { assert.NoError(t, f.Start(t.Context(), f.attempt, f.members)) })
	}
	binders.Wait()

	status, output := f.ended(0)
	assert.Equal(t, new(3), status.ExitCode)
	assert.Equal(t, "ran\n", output)
	status, output = f.ended(1)
	assert.Equal(t, gang.Status{State: events.MemberStopped}, status)
	assert.Empty(t, output)
}

func TestAProgramThatCannotBeExecutedNeverStarted(t *testing.T) {
	program := filepath.Join(t.TempDir(), "program")
	require.NoError(t, os.WriteFile(program, []byte{0}, 0o700))
	f := newFixture(t, corev1.Container{Command: []string{"./program"}, WorkingDir: filepath.Dir(program)})
	require.NoError(t, f.prepare())
	require.NoError(t, f.Start(t.Context(), f.attempt, f.members))
	status, _ := f.ended(0)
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
	_, output := f.ended(0)
	assert.Equal(t, "0-$(B) $n job "+f.members[0].JobID()+" 3\n", output)
}

func TestMembersInheritNoCredential(t *testing.T) {
	// On Linux, a member can read its shim's environment too.
	f := newFixture(t, shell(`{ env; tr '\0' '\n' </proc/$PPID/environ; } 2>/dev/null | grep "the host's" | sort -u`))
	require.NoError(t, f.prepare())
	require.NoError(t, f.Start(t.Context(), f.attempt, f.members))
	_, output := f.ended(0)
	assert.Equal(t, "HARMLESS=the host's HARMLESS\n", output)
}

func TestRefusals(t *testing.T) {
	bomb := []corev1.EnvVar{{Name: "A", Value: "xx"}}
	for range 60 {
		bomb = append(bomb, corev1.EnvVar{Name: "A", Value: "$(A)$(A)"})
	}
	for message, c := range map[string]corev1.Container{
		"no command":       {Image: "nginx"},
		"needs Kubernetes": shell("", corev1.EnvVar{Name: "A", ValueFrom: &corev1.EnvVarSource{SecretKeyRef: &corev1.SecretKeySelector{}}}),
		"limit of 1 MiB":   shell("", bomb...),
		"workingDir":       {Command: []string{"true"}, WorkingDir: "/no/such/folder"},
	} {
		t.Run(message, func(t *testing.T) {
			var refusals cluster.Refusals
			require.ErrorAs(t, newFixture(t, shell(""), c).prepare(), &refusals)
			assert.Equal(t, 1, refusals[0].Rank)
			assert.Contains(t, refusals[0].Why, message)
		})
	}
}

func TestTidyRemovesOnlyWhatHasEnded(t *testing.T) {
	f := newFixture(t, shell(""))
	folder, longAgo := filepath.Join(f.dir, "gangs", f.attempt.String()), time.Now().AddDate(0, -1, 0)
	require.NoError(t, f.prepare())
	require.NoError(t, os.Chtimes(folder, longAgo, longAgo))
	require.NoError(t, f.Tidy(t.Context(), nil))
	require.DirExists(t, folder)

	f.stop(0)
	require.NoError(t, f.Tidy(t.Context(), nil))
	require.NoDirExists(t, folder)
}

package local_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// startDescendants is a script that starts three processes that ignore SIGTERM.
// One stays in the member's group, one has a session of its own, and one is also an orphan with no environment.
const startDescendants = `
stubborn='trap "" TERM; echo $$ >$0; exec sleep 600'
sh -c "$stubborn" grouped &
setsid sh -c "$stubborn" session &
(setsid env -i /bin/sh -c "$stubborn" orphan &)
echo $PPID >shim
echo $$ >main
`

func (f *fixture) descendantPIDs() []int {
	return []int{f.pid("grouped"), f.pid("session"), f.pid("orphan"), f.pid("main")}
}

func exists(pid int) bool { return syscall.Kill(pid, 0) == nil }

func parentOf(t *testing.T, pid int) int {
	p, err := procfs.NewProc(pid)
	require.NoError(t, err)
	stat, err := p.Stat()
	require.NoError(t, err)
	return stat.PPID
}

func TestEveryDescendantIsGoneByAMembersEnd(t *testing.T) {
	signalShim := func(sig syscall.Signal) func(*fixture) {
		return func(f *fixture) { require.NoError(f, syscall.Kill(f.pid("shim"), sig)) }
	}
	for name, c := range map[string]struct {
		end    func(*fixture)
		state  events.MemberState
		reason events.Reason
	}{
		"it exits":               {end: (*fixture).release, state: events.MemberSucceeded},
		"it is stopped":          {end: func(f *fixture) { f.stop(0) }, state: events.MemberStopped},
		"its shim is terminated": {end: signalShim(syscall.SIGTERM), state: events.MemberFailed},
		"its shim is killed":     {end: signalShim(syscall.SIGKILL), state: events.MemberFailed, reason: events.ReasonMemberLost},
		"its shim's group is killed": {
			end:   func(f *fixture) { require.NoError(f, syscall.Kill(-f.pid("shim"), syscall.SIGKILL)) },
			state: events.MemberFailed, reason: events.ReasonMemberLost,
		},
		"its guard is killed, and then it exits": {
			end: func(f *fixture) {
				require.NoError(f, syscall.Kill(parentOf(f.T, f.pid("shim")), syscall.SIGKILL))
				f.release()
			},
			state: events.MemberSucceeded,
		},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, shell(escapeDollars(startDescendants+waitForRelease))).withGrace(0)
			bystander := exec.CommandContext(t.Context(), "sleep", "600")
			require.NoError(t, bystander.Start())
			f.start()
			pids := f.descendantPIDs()
			testkit.Until(t, "it runs", func() bool { return f.status(0).State == events.MemberRunning })

			before := time.Now()
			c.end(f)
			status, _ := f.awaitEnd(0)
			for _, pid := range pids {
				assert.False(t, exists(pid), "process %d of %v", pid, pids)
			}
			assert.Equal(t, c.state, status.State)
			assert.Equal(t, c.reason, status.Reason)
			assert.WithinRange(t, status.EndedAt, before, time.Now())

			require.NoError(t, bystander.Process.Signal(syscall.SIGUSR1))
			require.EqualError(t, bystander.Wait(), "signal: user defined signal 1")
		})
	}
}

func TestAWorkerHasTheGracePeriodAfterItsLauncherHasGone(t *testing.T) {
	worker := fmt.Sprintf(`trap 'echo >asked; %s; echo saved; exit' TERM; echo >worker; while :; do sleep 0.02; done`, waitForRelease)
	f := newFixture(t, shell(escapeDollars(`echo $$ >main; setsid sh worker.sh & wait`)))
	require.NoError(t, os.WriteFile(filepath.Join(f.work, "worker.sh"), []byte(worker), 0o600))
	f.start()
	f.awaitFile("worker")
	f.stop(0)
	f.awaitFile("asked")
	testkit.Until(t, "the launcher has gone", func() bool { return !exists(f.pid("main")) })
	assert.Equal(t, events.MemberRunning, f.status(0).State)

	f.release()
	status, output := f.awaitEnd(0)
	assert.Equal(t, events.MemberStopped, status.State)
	assert.Equal(t, new(128+int(syscall.SIGTERM)), status.ExitCode)
	assert.Contains(t, output, "saved\n")
}

func TestDescendantsThatKeepForkingAreAllKilled(t *testing.T) {
	// Each process holds the lock on a file, and starts its successor in a new session.
	f := newFixture(t, shell(`exec 9>held; flock 9; sh hop.sh 500; `+waitForRelease))
	hop := `echo >>hopping; [ $1 -gt 0 ] && setsid sh hop.sh $(($1 - 1)) & [ $1 = 500 ] || exec sleep 600`
	require.NoError(t, os.WriteFile(filepath.Join(f.work, "hop.sh"), []byte(hop), 0o600))
	f.start()
	f.awaitFile("hopping")
	f.release()
	f.awaitEnd(0)
	require.NoError(t, exec.Command("flock", "--nonblock", filepath.Join(f.work, "held"), "true").Run())
}

func TestAMemberEndsWithItsFolder(t *testing.T) {
	f := newFixture(t, shell(escapeDollars(startDescendants+waitForRelease)))
	f.start()
	pids := append(f.descendantPIDs(), f.pid("shim"), parentOf(t, f.pid("shim")))
	require.NoError(t, os.Rename(f.memberFile(""), filepath.Join(t.TempDir(), "moved")))
	for _, pid := range pids {
		testkit.Until(t, "its processes are gone", func() bool { return !exists(pid) })
	}
}

//go:build e2e

package local_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// smallDisk is a tmpfs, so it needs root.
type smallDisk struct {
	*testing.T
	dir string
}

func mountDisk(t *testing.T) smallDisk {
	t.Parallel()
	d := smallDisk{t, t.TempDir()}
	require.NoError(t, syscall.Mount("tmpfs", d.dir, "tmpfs", 0, "size=4m,nr_inodes=200"))
	t.Cleanup(func() { assert.NoError(t, syscall.Unmount(d.dir, syscall.MNT_DETACH)) })
	require.NoError(t, os.Mkdir(filepath.Join(d.dir, "filler"), 0o700))
	return d
}

func (d smallDisk) fillBlocks() {
	require.ErrorIs(d, os.WriteFile(filepath.Join(d.dir, "filler", "blocks"), make([]byte, 4<<20), 0o600), syscall.ENOSPC)
}

// fillInodes uses up all inodes but the given number.
func (d smallDisk) fillInodes(left int) {
	name := func(i int) string { return filepath.Join(d.dir, "filler", fmt.Sprint(i)) }
	var err error
	for i := 0; err == nil; i++ {
		err = os.WriteFile(name(i), nil, 0o600)
	}
	require.ErrorIs(d, err, syscall.ENOSPC)
	for i := range left {
		require.NoError(d, os.Remove(name(i)))
	}
}

func (d smallDisk) freeSpace() { require.NoError(d, os.RemoveAll(filepath.Join(d.dir, "filler"))) }

func (f *fixture) awaitRunning() {
	testkit.Until(f, "the member runs", func() bool { return f.status(0).State == events.MemberRunning })
}

func TestAFullDiskDelaysAnEndAndItsOutput(t *testing.T) {
	for name, code := range map[string]int{"success": 0, "failure": 3} {
		t.Run(name, func(t *testing.T) {
			d := mountDisk(t)
			f := openCluster(t, d.dir).newGang("n", shell(escapeDollars(fmt.Sprintf("set -e; echo $$ >main; %s; seq 100000; exit %d", waitForRelease, code))))
			f.start()
			f.awaitRunning()
			d.fillBlocks()
			f.release()
			testkit.Until(t, "it has exited", func() bool { return !exists(f.pid("main")) })
			assert.Equal(t, events.MemberRunning, f.status(0).State)

			d.freeSpace()
			status, output := f.awaitEnd(0)
			assert.Equal(t, &code, status.ExitCode)
			assert.Empty(t, status.Reason)
			assert.Equal(t, 100000, strings.Count(output, "\n"))
			assert.Positive(t, f.roleUsage().Ran)
		})
	}
}

func TestAFullDiskDelaysTheEndOfASilentMember(t *testing.T) {
	d := mountDisk(t)
	f := openCluster(t, d.dir).newGang("n", shell(escapeDollars("echo $$ >main; "+waitForRelease)))
	f.start()
	f.awaitRunning()
	d.fillInodes(0)
	f.release()
	testkit.Until(t, "it has exited", func() bool { return !exists(f.pid("main")) })
	assert.Equal(t, events.MemberRunning, f.status(0).State)
	d.freeSpace()
	status, _ := f.awaitEnd(0)
	assert.Equal(t, events.MemberSucceeded, status.State)
}

// With each further free inode, a start gets one write further, in bind, the runner or the shim.
func TestAStartWaitsWhereverItMeetsAFullDisk(t *testing.T) {
	for name, open := range map[string]func(*testing.T, string) *fixture{
		"runner false": openCluster,
		"runner true":  openClusterWithRunner,
	} {
		for left := range 12 {
			t.Run(fmt.Sprintf("%s, %d inodes", name, left), func(t *testing.T) {
				d := mountDisk(t)
				f := open(t, d.dir).newGang("n", gpuMember(1))
				d.fillInodes(left)
				checkStartWaitsForSpace(t, d, f)
			})
		}
	}
}

func checkStartWaitsForSpace(t *testing.T, d smallDisk, f *fixture) {
	err := f.prepare()
	if err == nil {
		err = f.Start(t.Context(), f.attempt, f.members)
	}
	if err != nil {
		require.ErrorAs(t, err, new(cluster.NotReady))
	} else {
		testkit.Until(t, "the start has used all the room", d.outOfInodes)
	}
	assert.False(t, f.status(0).State.Ended())

	d.freeSpace()
	if err != nil {
		f.start()
	}
	assert.Equal(t, "0", f.devices(0))
	f.awaitRunning()
	f.releaseAndWait()
	assert.Equal(t, events.MemberSucceeded, f.status(0).State)
}

// outOfInodes allows for the one inode that a file takes while it is being replaced.
func (d smallDisk) outOfInodes() bool {
	var stat syscall.Statfs_t
	require.NoError(d, syscall.Statfs(d.dir, &stat))
	return stat.Ffree <= 1
}

func TestAStopWaitsForRoom(t *testing.T) {
	d := mountDisk(t)
	f := openCluster(t, d.dir).newGang("n", shell(waitForRelease))
	f.start()
	f.awaitRunning()
	d.fillInodes(0)
	_, err := f.Stop(t.Context(), f.attempt, []cluster.Handle{{Rank: 0}})
	require.ErrorIs(t, err, syscall.ENOSPC)
	assert.Equal(t, events.MemberRunning, f.status(0).State)

	d.freeSpace()
	f.stop(0)
	status, _ := f.awaitEnd(0)
	assert.Equal(t, events.MemberStopped, status.State)
}

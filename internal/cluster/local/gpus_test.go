package local_test

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/local"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// gpuMember is a container that writes its devices to a file, and keeps them until it is released.
func gpuMember(gpus int64, env ...corev1.EnvVar) corev1.Container {
	c := shell(`echo $PPID >shim; echo "${CUDA_VISIBLE_DEVICES-unset}" >devices.$MUSTER_RANK; `+waitForRelease, env...)
	c.Resources.Requests = corev1.ResourceList{gpu: *resource.NewQuantity(gpus, resource.DecimalSI)}
	return c
}

// startGang starts another gang, which is released when the test ends.
func (f *fixture) startGang(node string, containers ...corev1.Container) *fixture {
	g := f.newGang(node, containers...)
	g.start()
	f.Cleanup(g.releaseAndWait)
	return g
}

func (f *fixture) releaseAndWait() {
	f.release()
	for rank := range f.members {
		f.awaitEnd(rank)
	}
}

func (f *fixture) devices(rank int) string { return f.awaitFile("devices." + strconv.Itoa(rank)) }

// openClusterWithRunner returns a cluster whose shims are launched by a runner.
func openClusterWithRunner(t *testing.T, data string) *fixture {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var runner sync.WaitGroup
	runner.Go(func() { assert.NoError(t, local.Runner(ctx, data, testkit.Log(t))) })
	t.Cleanup(func() {
		cancel()
		runner.Wait()
	})
	return openClusterWith(t, local.Dir(data, "installation", "c"), config.Local{Runner: true})
}

func TestMembersThatStartTogetherGetDistinctGPUs(t *testing.T) {
	t.Parallel()
	for _, c := range []*fixture{openCluster(t, t.TempDir()), openClusterWithRunner(t, t.TempDir())} {
		first := c.startGang("n", gpuMember(1), gpuMember(0), gpuMember(1))
		second := c.startGang("n", gpuMember(2))
		all := strings.Split(first.devices(0)+","+first.devices(2)+","+second.devices(0), ",")
		assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, all)
		assert.Empty(t, first.devices(1))
	}
}

func TestAGPUIsFreeOnlyWhenItsMemberIsGone(t *testing.T) {
	t.Parallel()
	c := openCluster(t, t.TempDir())
	exits := c.startGang("n", gpuMember(2))
	require.Equal(t, "0,1", exits.devices(0))

	c = openCluster(t, c.dir) // as after a restart
	killed := c.startGang("n", gpuMember(2))
	require.Equal(t, "2,3", killed.devices(0))

	waits := c.startGang("n", gpuMember(1))
	testkit.Until(t, "its shim has begun", func() bool {
		alive, err := c.Alive(t.Context())
		return err == nil && slices.Equal(alive[waits.attempt], []cluster.Handle{{Node: "n"}})
	})
	waits.stop(0)
	status, _ := waits.awaitEnd(0)
	assert.Equal(t, events.MemberStopped, status.State)
	assert.False(t, status.Started)

	next := c.startGang("n", gpuMember(2))
	require.NoError(t, syscall.Kill(killed.pid("shim"), syscall.SIGKILL))
	assert.Equal(t, "2,3", next.devices(0))
	exits.releaseAndWait()
	assert.Equal(t, "0", c.startGang("n", gpuMember(1)).devices(0))
}

func TestNodesShareAHostsGPUOnlyWhenTheyMust(t *testing.T) {
	t.Parallel()
	c := openCluster(t, t.TempDir())
	assert.Equal(t, "0,1", c.startGang("n", gpuMember(2)).devices(0))
	assert.Equal(t, "2", c.startGang("m", gpuMember(1)).devices(0))
	assert.Equal(t, "0,1,3", c.startGang("m", gpuMember(3)).devices(0))
}

func TestAMemberCannotNameItsOwnGPUs(t *testing.T) {
	t.Parallel()
	own := corev1.EnvVar{Name: "CUDA_VISIBLE_DEVICES", Value: "3"}
	refers := shell(`echo $(CUDA_VISIBLE_DEVICES) $MINE >devices.2`, own, corev1.EnvVar{Name: "MINE", Value: "$(CUDA_VISIBLE_DEVICES)"})
	refers.Resources = gpuMember(1).Resources
	c := openCluster(t, t.TempDir())
	g := c.startGang("n", gpuMember(1, own), gpuMember(0, own), refers)
	assert.Empty(t, g.devices(1))
	assert.True(t, slices.Contains([]string{"0", "1"}, g.devices(0)), g.devices(0))
	assert.True(t, slices.Contains([]string{"0 0", "1 1"}, g.devices(2)), g.devices(2))
}

func TestMustersOwnDevicesConfineItsMembers(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "6, GPU-8932f937,6,5,-1,4")
	c := openCluster(t, t.TempDir())
	nodes, err := c.Nodes(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 3, nodes[0].Allocatable[gpu])
	g := c.startGang("n", gpuMember(2), gpuMember(0))
	assert.Equal(t, "6,GPU-8932f937", g.devices(0))
	assert.Empty(t, g.devices(1))
	assert.Equal(t, "5", c.startGang("m", gpuMember(1)).devices(0))

	var failures cluster.StartFailures
	require.ErrorAs(t, c.newGang("n", gpuMember(4)).prepare(), &failures)
	assert.Equal(t, "it asks for 4 GPUs, and the node now has 3", failures[0].Why)

	// Only the shim sees a runner's environment.
	status, _ := openClusterWithRunner(t, t.TempDir()).startGang("n", gpuMember(4)).awaitEnd(0)
	assert.False(t, status.Started)
	assert.Contains(t, status.Message, "Muster's own CUDA_VISIBLE_DEVICES lists 3")
}

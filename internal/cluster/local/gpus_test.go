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
	"github.com/muster-scheduler/muster/internal/testkit"
)

// asking is a member that notes its devices, and keeps them until it is let go.
func asking(gpus int64, env ...corev1.EnvVar) corev1.Container {
	c := shell(`echo $PPID >shim; echo "${CUDA_VISIBLE_DEVICES-unset}" >devices.$MUSTER_RANK; `+awaitGo, env...)
	c.Resources.Requests = corev1.ResourceList{gpu: *resource.NewQuantity(gpus, resource.DecimalSI)}
	return c
}

// run starts a gang, and ends it with the test.
func (f *fixture) run(node string, containers ...corev1.Container) *fixture {
	g := f.gang(node, containers...)
	g.start()
	f.Cleanup(g.end)
	return g
}

func (f *fixture) end() {
	f.letGo()
	for rank := range f.members {
		f.ended(rank)
	}
}

func (f *fixture) devices(rank int) string { return f.note("devices." + strconv.Itoa(rank)) }

// withRunner is a cluster whose members a runner launches.
func withRunner(t *testing.T, data string) *fixture {
	ctx, cancel := context.WithCancel(context.WithoutCancel(t.Context()))
	var runner sync.WaitGroup
	runner.Go(func() { assert.NoError(t, local.Runner(ctx, data, testkit.Log(t))) })
	t.Cleanup(func() {
		cancel()
		runner.Wait()
	})
	return openCluster(t, local.Dir(data, "installation", "c"), true)
}

func TestMembersThatStartTogetherGetDistinctGPUs(t *testing.T) {
	t.Parallel()
	for _, c := range []*fixture{openCluster(t, t.TempDir(), false), withRunner(t, t.TempDir())} {
		first := c.run("n", asking(1), asking(0), asking(1))
		second := c.run("n", asking(2))
		all := strings.Split(first.devices(0)+","+first.devices(2)+","+second.devices(0), ",")
		assert.ElementsMatch(t, []string{"0", "1", "2", "3"}, all)
		assert.Empty(t, first.devices(1))
	}
}

func TestAGPUIsFreeOnlyWhenItsMemberIsGone(t *testing.T) {
	t.Parallel()
	c := openCluster(t, t.TempDir(), false)
	exits := c.run("n", asking(2))
	require.Equal(t, "0,1", exits.devices(0))

	c = openCluster(t, c.dir, false) // as after a restart
	killed := c.run("n", asking(2))
	require.Equal(t, "2,3", killed.devices(0))

	waits := c.run("n", asking(1))
	testkit.Until(t, "its shim has begun", func() bool {
		alive, err := c.Alive(t.Context())
		return err == nil && slices.Equal(alive[waits.attempt], []cluster.Handle{{Node: "n"}})
	})
	waits.stop(0)
	status, _ := waits.ended(0)
	assert.Equal(t, events.MemberStopped, status.State)
	assert.False(t, status.Started)

	next := c.run("n", asking(2))
	require.NoError(t, syscall.Kill(killed.pid("shim"), syscall.SIGKILL))
	assert.Equal(t, "2,3", next.devices(0))
	exits.end()
	assert.Equal(t, "0", c.run("n", asking(1)).devices(0))
}

func TestNodesShareAHostsGPUOnlyWhenTheyMust(t *testing.T) {
	t.Parallel()
	c := openCluster(t, t.TempDir(), false)
	assert.Equal(t, "0,1", c.run("n", asking(2)).devices(0))
	assert.Equal(t, "2", c.run("m", asking(1)).devices(0))
	assert.Equal(t, "0,1,3", c.run("m", asking(3)).devices(0))
}

func TestAMemberCannotNameItsOwnGPUs(t *testing.T) {
	t.Parallel()
	own := corev1.EnvVar{Name: "CUDA_VISIBLE_DEVICES", Value: "3"}
	refers := shell(`echo $(CUDA_VISIBLE_DEVICES) $MINE >devices.2`, own, corev1.EnvVar{Name: "MINE", Value: "$(CUDA_VISIBLE_DEVICES)"})
	refers.Resources = asking(1).Resources
	c := openCluster(t, t.TempDir(), false)
	g := c.run("n", asking(1, own), asking(0, own), refers)
	assert.Empty(t, g.devices(1))
	assert.True(t, slices.Contains([]string{"0", "1"}, g.devices(0)), g.devices(0))
	assert.True(t, slices.Contains([]string{"0 0", "1 1"}, g.devices(2)), g.devices(2))
}

func TestMustersOwnDevicesConfineItsMembers(t *testing.T) {
	t.Setenv("CUDA_VISIBLE_DEVICES", "6, GPU-8932f937,6,5,-1,4")
	c := openCluster(t, t.TempDir(), false)
	nodes, err := c.Nodes(t.Context())
	require.NoError(t, err)
	assert.EqualValues(t, 3, nodes[0].Allocatable[gpu])
	g := c.run("n", asking(2), asking(0))
	assert.Equal(t, "6,GPU-8932f937", g.devices(0))
	assert.Empty(t, g.devices(1))
	assert.Equal(t, "5", c.run("m", asking(1)).devices(0))

	var refusals cluster.StartFailures
	require.ErrorAs(t, c.gang("n", asking(4)).prepare(), &refusals)
	assert.Equal(t, "it asks for 4 GPUs, and the node now has 3", refusals[0].Why)

	// Only the shim sees a runner's environment.
	status, _ := withRunner(t, t.TempDir()).run("n", asking(4)).ended(0)
	assert.False(t, status.Started)
	assert.Contains(t, status.Message, "Muster's own CUDA_VISIBLE_DEVICES lists 3")
}

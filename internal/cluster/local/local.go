package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Cluster is a local cluster.
type Cluster struct {
	dir   clusterDir
	id    string
	nodes []model.Node
	// usesRunner says that shims are launched by [Runner], in another process that has its own programs and environment.
	usesRunner bool
}

// Open creates the cluster's folder if it is missing.
func Open(dir string, settings *config.Local) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: clusterDir(dir), nodes: cluster.VirtualNodes(settings.Nodes), usesRunner: settings.Runner}
	if !c.usesRunner {
		limitGPUsToVisibleDevices(c.nodes)
	}
	for _, subdir := range []string{gangsDir, activeDir, launchDir, usageDir} {
		if err := os.MkdirAll(c.dir.path(subdir), dirMode); err != nil {
			return nil, err
		}
	}
	// The first process to open the folder chooses its id.
	err = os.Symlink(ulid.Make().String(), c.dir.path(idLink))
	if err != nil && !errors.Is(err, fs.ErrExist) {
		return nil, err
	}
	c.id, err = os.Readlink(c.dir.path(idLink))
	return c, err
}

// ID tells the cluster's folder from any other, on any host.
func (c *Cluster) ID() string { return c.id }

// Nodes returns the nodes in the configuration.
func (c *Cluster) Nodes(context.Context) ([]model.Node, error) { return c.nodes, nil }

// Prepare checks that each needed member can be run, makes every member's folder, and picks the leader's port.
func (c *Cluster) Prepare(_ context.Context, a cluster.Attempt, members []cluster.Member) (gang.Leader, error) {
	for _, m := range members {
		if err := c.checkRunnable(m); err != nil && !m.Extra {
			return gang.Leader{}, cluster.StartFailures{{Rank: m.Rank, Why: err.Error()}}
		}
		if err := os.MkdirAll(string(c.dir.member(a, m.Rank)), dirMode); err != nil {
			return gang.Leader{}, notReadyIfDiskFull(err)
		}
	}
	port, err := freePort()
	return gang.Leader{Addr: loopback, Port: port}, err
}

func (c *Cluster) checkRunnable(m cluster.Member) error {
	p, err := c.processOnNode(m)
	if err != nil {
		return err
	}
	if c.usesRunner {
		return nil // only the runner can tell whether the program exists
	}
	_, err = p.command()
	return err
}

// processOnNode describes the member as a process, and checks it against its node, which may have changed since it was placed.
func (c *Cluster) processOnNode(m cluster.Member) (process, error) {
	p, err := newProcess(m)
	if err != nil {
		return process{}, err
	}
	i := slices.IndexFunc(c.nodes, func(n model.Node) bool { return n.Name == m.Node })
	if i < 0 {
		return process{}, errors.New("the node is no longer in the configuration")
	}
	p.NodeGPUs = countGPUs(c.nodes[i].Allocatable)
	if p.GPUs > p.NodeGPUs {
		return process{}, fmt.Errorf("it asks for %d GPUs, and the node now has %d", p.GPUs, p.NodeGPUs)
	}
	return p, nil
}

// Start has a shim launched for each member that is not taken.
func (c *Cluster) Start(_ context.Context, a cluster.Attempt, members []cluster.Member) error {
	for _, m := range members {
		if err := c.startMember(a, m); err != nil {
			return notReadyIfDiskFull(err)
		}
	}
	return nil
}

func (c *Cluster) startMember(a cluster.Attempt, m cluster.Member) error {
	dir := c.dir.member(a, m.Rank)
	by, err := dir.takenBy()
	if err != nil {
		return err
	}
	if by != notTaken {
		return nil
	}
	p, err := c.processOnNode(m)
	if err != nil {
		return dir.recordLaunchFailure(err)
	}
	if err := writeJSON(dir.path(processFile), p); err != nil {
		return err
	}
	if c.usesRunner {
		return os.WriteFile(c.dir.path(launchDir, dir.fileName()), nil, fileMode)
	}
	return launchShim(dir)
}

// Stop keeps the members that have not started from ever starting, and asks the shims of the others to stop them.
// It tries every member even if one fails, as on a full disk, and returns the first error.
func (c *Cluster) Stop(_ context.Context, a cluster.Attempt, members []cluster.Handle) ([]int, error) {
	var firstErr error
	for _, m := range members {
		err := c.dir.member(a, m.Rank).requestStop()
		firstErr = cmp.Or(firstErr, err)
	}
	return nil, firstErr
}

// DiskFull reports whether a small file cannot be written for lack of space. It tries a write,
// because the figure for free space does not show quotas and reserved blocks.
func (c *Cluster) DiskFull() bool {
	probe, err := os.CreateTemp(c.dir.path(gangsDir), "probe-")
	if err != nil {
		return isDiskFull(err)
	}
	_, writeErr := probe.Write(make([]byte, 4096))
	closeErr := probe.Close()
	removeErr := os.Remove(probe.Name())
	return isDiskFull(errors.Join(writeErr, closeErr, removeErr))
}

// notReadyIfDiskFull makes a start wait for space on the disk instead of failing.
func notReadyIfDiskFull(err error) error {
	if isDiskFull(err) {
		return cluster.NotReady("the local cluster's disk is full")
	}
	return err
}

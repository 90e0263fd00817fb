package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/oklog/ulid/v2"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
)

// Cluster is a local cluster.
type Cluster struct {
	home   home
	id     string
	nodes  []model.Node
	runner bool
}

// Open creates the cluster's folder if it is missing.
func Open(dir string, settings *config.Local) (*Cluster, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, err
	}
	c := &Cluster{home: home(dir), nodes: cluster.VirtualNodes(settings.Nodes), runner: settings.Runner}
	if !c.runner { // a runner has an environment of its own
		limitGPUs(c.nodes)
	}
	for _, name := range []string{"gangs", "active", "launch", "usage"} {
		if err := os.MkdirAll(c.home.path(name), dirMode); err != nil {
			return nil, err
		}
	}
	if err := os.Symlink(ulid.Make().String(), c.home.path("id")); ignore(err, fs.ErrExist) != nil {
		return nil, err
	}
	c.id, err = os.Readlink(c.home.path("id"))
	return c, err
}

// ID tells the cluster's folder from any other, on any host.
func (c *Cluster) ID() string { return c.id }

// Nodes are those in the configuration.
func (c *Cluster) Nodes(context.Context) ([]model.Node, error) { return c.nodes, nil }

// Prepare checks that each member can be run, and makes its folder.
func (c *Cluster) Prepare(_ context.Context, a cluster.Attempt, members []cluster.Member) (gang.Leader, error) {
	for _, m := range members {
		p, err := c.processOf(m)
		if err == nil && !c.runner { // a runner has programs of its own
			_, err = p.command()
		}
		if err != nil && !m.Extra {
			return gang.Leader{}, cluster.StartFailures{{Rank: m.Rank, Why: err.Error()}}
		}
		if err := os.MkdirAll(string(c.home.member(a, m.Rank)), dirMode); err != nil {
			return gang.Leader{}, pendingIfFull(err)
		}
	}
	port, err := freePort()
	return gang.Leader{Addr: loopback, Port: port}, err
}

// Start has a shim launched for each member that nothing has claimed.
func (c *Cluster) Start(_ context.Context, a cluster.Attempt, members []cluster.Member) error {
	for _, m := range members {
		if err := c.start(a, m); err != nil {
			return pendingIfFull(err)
		}
	}
	return nil
}

// DiskFull tries a write, since quotas and reserved blocks do not show as free space does.
func (c *Cluster) DiskFull() bool {
	probe, err := os.CreateTemp(c.home.path("gangs"), "probe-")
	if err != nil {
		return diskFull(err)
	}
	_, err = probe.Write(make([]byte, 4096))
	return diskFull(errors.Join(err, probe.Close(), os.Remove(probe.Name())))
}

// pendingIfFull makes a start wait for room on the disk.
func pendingIfFull(err error) error {
	if diskFull(err) {
		return cluster.NotReady("the local cluster's disk is full")
	}
	return err
}

// processOf checks the member against its node, which may have changed since it was placed.
func (c *Cluster) processOf(m cluster.Member) (process, error) {
	p, err := processOf(m)
	if err != nil {
		return p, err
	}
	i := slices.IndexFunc(c.nodes, func(n model.Node) bool { return n.Name == m.Node })
	if i < 0 {
		return p, errors.New("the node is no longer in the configuration")
	}
	p.NodeGPUs = countGPUs(c.nodes[i].Allocatable)
	if p.GPUs > p.NodeGPUs {
		return p, fmt.Errorf("it asks for %d GPUs, and the node now has %d", p.GPUs, p.NodeGPUs)
	}
	return p, nil
}

func (c *Cluster) start(a cluster.Attempt, m cluster.Member) error {
	f := c.home.member(a, m.Rank)
	if by, err := f.claimant(); by != "" || err != nil {
		return err
	}
	p, err := c.processOf(m)
	if err != nil {
		return f.refuse(err)
	}
	if err := f.write("process.json", p); err != nil {
		return err
	}
	if c.runner {
		return os.WriteFile(c.home.path("launch", a.String()+"@"+strconv.Itoa(m.Rank)), nil, fileMode)
	}
	return launch(f)
}

// Stop claims each member that has not started, and asks the shims of the rest.
// One that cannot be asked yet, on a full disk, holds up no other.
func (c *Cluster) Stop(_ context.Context, a cluster.Attempt, members []cluster.Handle) ([]int, error) {
	var first error
	for _, m := range members {
		err := c.home.member(a, m.Rank).stop()
		first = cmp.Or(first, err)
	}
	return nil, first
}

// Leaders' ports lie below those that systems hand to outgoing connections.
const (
	loopback  = "127.0.0.1"
	firstPort = 20000
	ports     = 10000
)

// Going round the range keeps a port from being given out again before the
// leader that got it has begun to listen.
var (
	portOffset = rand.Uint32N(ports)
	portsTried atomic.Uint32
)

func freePort() (int, error) {
	var err error
	for range 100 {
		port := firstPort + int((portOffset+portsTried.Add(1))%ports)
		var listener net.Listener
		listener, err = net.Listen("tcp", net.JoinHostPort(loopback, strconv.Itoa(port)))
		if err == nil {
			return port, listener.Close()
		}
	}
	return 0, fmt.Errorf("find a port for the leader: %w", err)
}

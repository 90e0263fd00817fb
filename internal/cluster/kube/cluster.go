package kube

import (
	"context"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/logs"
	"github.com/muster-scheduler/muster/internal/cluster/kube/members"
	"github.com/muster-scheduler/muster/internal/cluster/kube/nodes"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/cluster/kube/workloads"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/workload"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Cluster is a Kubernetes cluster. Each of its methods belongs to one of its parts.
type Cluster struct {
	// One part provides the whole of each of these capabilities.
	cluster.Remote
	cluster.RoomWatcher
	cluster.Shared
	cluster.ClaimReader
	cluster.StallDetector
	cluster.Recoverer

	cache     *cache.Cache
	room      *nodes.Room
	starter   *members.Starter
	observer  *members.Observer
	stopper   *members.Stopper
	cleaner   *members.Cleaner
	logReader *logs.Reader
	logSaver  *logs.Saver
	workloads *workloads.Host
	reporter  *status.Reporter
}

// Run keeps the cache current until ctx ends. A replica that stands by runs it too, so that it can take over at once.
func (c *Cluster) Run(ctx context.Context) { c.cache.Run(ctx) }

// Prepare is [members.Starter.Prepare].
func (c *Cluster) Prepare(ctx context.Context, a cluster.Attempt, toStart []cluster.Member) (gang.Leader, error) {
	return c.starter.Prepare(ctx, a, toStart)
}

// Start is [members.Starter.Start].
func (c *Cluster) Start(ctx context.Context, a cluster.Attempt, toStart []cluster.Member) error {
	return c.starter.Start(ctx, a, toStart)
}

// Stop is [members.Stopper.Stop].
func (c *Cluster) Stop(ctx context.Context, a cluster.Attempt, handles []cluster.Handle) (gone []int, err error) {
	return c.stopper.Stop(ctx, a, handles)
}

// CleanUp is [members.Cleaner.Run].
func (c *Cluster) CleanUp(ctx context.Context, live cluster.Live) error {
	return c.cleaner.Run(ctx, live)
}

// Nodes is [nodes.Room.Nodes].
func (c *Cluster) Nodes(context.Context) ([]model.Node, error) { return c.room.Nodes(), nil }

// Alive is [members.Observer.Alive].
func (c *Cluster) Alive(context.Context) (map[cluster.Attempt][]cluster.Handle, error) {
	return c.observer.Alive(), nil
}

// Observe is [members.Observer.Observe].
func (c *Cluster) Observe(ctx context.Context, a cluster.Attempt, handles []cluster.Handle) (map[int]gang.Status, error) {
	return c.observer.Observe(ctx, a, handles)
}

// Watch is [members.Observer.Watch].
func (c *Cluster) Watch(ctx context.Context, changed func(cluster.Attempt)) error {
	return c.observer.Watch(ctx, changed)
}

// Logs is [logs.Reader.Read].
func (c *Cluster) Logs(ctx context.Context, a cluster.Attempt, from query.LogCursor, limit int) ([]query.LogChunk, error) {
	return c.logReader.Read(ctx, a, from, limit)
}

// HasLogs is [logs.Reader.Ranks].
func (c *Cluster) HasLogs(a cluster.Attempt) map[int]bool { return c.logReader.Ranks(a) }

// KeepLogs is [logs.Saver.Save].
func (c *Cluster) KeepLogs(ctx context.Context, a cluster.Attempt, handles []cluster.Handle, keep logs.SaveFunc) error {
	return c.logSaver.Save(ctx, a, handles, keep)
}

// ReadWorkload is [workloads.Host.Read].
func (c *Cluster) ReadWorkload(w events.Workload, last *gang.Record) workload.Reading {
	return c.workloads.Read(w, last)
}

// WatchWorkloads is [workloads.Host.Watch].
func (c *Cluster) WatchWorkloads(ctx context.Context, changed func(events.Workload)) error {
	return c.workloads.Watch(ctx, changed)
}

// DeleteWorkload is [workloads.Host.Delete].
func (c *Cluster) DeleteWorkload(ctx context.Context, r *gang.Record) error {
	return c.workloads.Delete(ctx, r)
}

// ReportStatus is [status.Reporter.ReportStatus].
func (c *Cluster) ReportStatus(ctx context.Context, w events.Workload, r *gang.Record, brief bool) (more bool, err error) {
	return c.reporter.ReportStatus(ctx, w, r, brief)
}

package kube

import (
	"log/slog"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/kube/api"
	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/claims"
	"github.com/muster-scheduler/muster/internal/cluster/kube/logs"
	"github.com/muster-scheduler/muster/internal/cluster/kube/marks"
	"github.com/muster-scheduler/muster/internal/cluster/kube/members"
	"github.com/muster-scheduler/muster/internal/cluster/kube/network"
	"github.com/muster-scheduler/muster/internal/cluster/kube/nodes"
	"github.com/muster-scheduler/muster/internal/cluster/kube/prebind"
	"github.com/muster-scheduler/muster/internal/cluster/kube/progress"
	"github.com/muster-scheduler/muster/internal/cluster/kube/status"
	"github.com/muster-scheduler/muster/internal/cluster/kube/workloads"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

var _ interface {
	cluster.Cluster
	cluster.Remote
	cluster.RoomWatcher
	cluster.Shared
	cluster.ClaimReader
	cluster.StallDetector
	cluster.Recoverer
	cluster.LogKeeper
	cluster.WorkloadHost
} = (*Cluster)(nil)

// Open reads the kubeconfig, and makes no call. This installation treats the
// Pods that another installation has marked as the Pods of another scheduler.
func Open(settings *config.Config, own config.Cluster, installation string, log *slog.Logger) (*Cluster, error) {
	client, err := api.NewClient(own.Kubernetes)
	if err != nil {
		return nil, err
	}
	w := &wiring{
		config:       settings,
		own:          own,
		pool:         settings.Pool(own.Pool),
		installation: marks.Installation(installation),
		log:          log,
		client:       client,
		ended:        members.NewEndedPods(),
		progress:     progress.NewTracker(),
		refusals:     nodes.NewRefusals(),
		evictions:    nodes.NewEvictions(),
		starting:     new(prebind.Starting),
	}
	w.buildSharedParts()
	return w.cluster(), nil
}

// wiring has the settings and the parts that several other parts need. It is used only by Open.
type wiring struct {
	config       *config.Config
	own          config.Cluster
	pool         config.Pool
	installation marks.Installation
	log          *slog.Logger
	client       *api.Client

	// These three see every version of a member's Pod, before it enters the cache.
	ended    *members.EndedPods
	progress *progress.Tracker
	refusals *nodes.Refusals

	evictions *nodes.Evictions
	starting  *prebind.Starting
	cache     *cache.Cache
	claims    *claims.Reader
	reader    workload.Reader
	recorder  *status.Recorder
	services  *network.Services
	releaser  *prebind.Releaser
	workloads *workloads.Host
	stopper   *members.Stopper
}

func (w *wiring) buildSharedParts() {
	w.cache = cache.New(w.client, cache.Options{
		Settings:       w.own.Kubernetes,
		Installation:   w.installation,
		SchedulerNames: w.config.SchedulerNames,
		Log:            w.log,
		OnEvictedPod:   w.evictions.Record,
		OnMemberPod: func(a cluster.Attempt, h cluster.Handle, pod *corev1.Pod) {
			w.ended.Record(a, h, pod)
			w.progress.Record(pod, time.Now())
			w.refusals.Record(pod, time.Now())
		},
	})
	w.claims = claims.NewReader(claims.CachedObjects(w.cache, w.own.Kubernetes))
	w.reader = workload.Reader{Config: w.config, Cluster: w.own, Objects: workloads.NewObjects(w.cache, w.claims, w.installation)}
	w.recorder = status.NewRecorder(w.client, w.pool)
	w.services = &network.Services{API: w.client, Installation: w.installation, Ingress: w.own.Kubernetes.Ingress}
	w.releaser = &prebind.Releaser{API: w.client, Cache: w.cache, Claims: w.claims, Installation: w.installation, Starting: w.starting, Log: w.log}
	w.workloads = &workloads.Host{API: w.client, Cache: w.cache, Reader: w.reader, Recorder: w.recorder, Log: w.log}
	w.stopper = &members.Stopper{
		API:          w.client,
		Cache:        w.cache,
		Installation: w.installation,
		Workloads:    w.reader,
		Claims:       w.releaser,
		Services:     w.services,
		Recorder:     w.recorder,
		Log:          w.log,
	}
}

func (w *wiring) cluster() *Cluster {
	room := w.room()
	logReader := &logs.Reader{API: w.client, Cache: w.cache, Installation: w.installation}
	return &Cluster{
		Remote:        w.cache,
		RoomWatcher:   room,
		Shared:        room,
		ClaimReader:   &claims.Submitted{Reader: w.claims, Cache: w.cache, ClusterName: w.own.Name},
		StallDetector: progress.NewStallDetector(w.client, w.cache, w.progress, w.own.Name),
		Recoverer:     w.recoverer(),

		cache:     w.cache,
		room:      room,
		starter:   w.starter(),
		observer:  &members.Observer{Cache: w.cache, Installation: w.installation, Ended: w.ended, Progress: w.progress, Claims: w.releaser},
		stopper:   w.stopper,
		cleaner:   w.cleaner(),
		logReader: logReader,
		logSaver:  logs.NewSaver(logReader, w.pool, w.log),
		workloads: w.workloads,
		reporter:  &status.Reporter{API: w.client, Recorder: w.recorder, Workloads: w.reader, ClusterName: w.own.Name},
	}
}

func (w *wiring) room() *nodes.Room {
	return &nodes.Room{
		Cache:         w.cache,
		Claims:        w.claims,
		Refusals:      w.refusals,
		Installation:  w.installation,
		ReportPinning: w.pool.Slurm != nil,
	}
}

func (w *wiring) starter() *members.Starter {
	return &members.Starter{
		API:          w.client,
		Cache:        w.cache,
		Installation: w.installation,
		Workloads:    w.workloads,
		Room:         &nodes.Confirmer{API: w.client, Cache: w.cache, Claims: w.claims, Refusals: w.refusals, Evictions: w.evictions},
		Claims:       &prebind.Binder{API: w.client, Cache: w.cache, Claims: w.claims, Installation: w.installation, Starting: w.starting},
		Stopper:      w.stopper,
		Creator: &members.Creator{
			API:          w.client,
			Cache:        w.cache,
			Installation: w.installation,
			Pods:         &members.PodBuilder{Config: w.config, Settings: w.own.Kubernetes, Installation: w.installation},
			Services:     w.services,
			Cluster:      w.own,
		},
	}
}

func (w *wiring) cleaner() *members.Cleaner {
	return &members.Cleaner{
		API:          w.client,
		Cache:        w.cache,
		Installation: w.installation,
		Settings:     w.own.Kubernetes,
		Workloads:    w.reader,
		Claims:       w.releaser,
		Services:     w.services,
		Outages:      &nodes.OutageDetector{ListNodes: w.cache.Nodes.All},
		Recorder:     w.recorder,
		Stopper:      w.stopper,
		Log:          w.log,
	}
}

func (w *wiring) recoverer() *members.Recoverer {
	return &members.Recoverer{
		API:          w.client,
		Cache:        w.cache,
		Installation: w.installation,
		Recorder:     w.recorder,
		ClusterName:  w.own.Name,
		InSlurmPool:  w.pool.Slurm != nil,
	}
}

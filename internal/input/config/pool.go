package config

import (
	"slices"

	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// DefaultPool is the name of the default pool, which exists without being configured.
const DefaultPool = "default"

// Pool is a set of nodes under one allocator.
type Pool struct {
	Name string `json:"name"`
	// Topology lists node labels from the widest to the narrowest.
	Topology []string `json:"topology"`
	Order    string   `json:"order,omitempty"`
	Backfill string   `json:"backfill"`
	Slurm    *Slurm   `json:"slurm"`
	// WorkloadsOnly refuses submissions, so that Muster creates nothing in the pool.
	WorkloadsOnly bool `json:"workloadsOnly,omitempty"`
	// Kubernetes says that the pool has a Kubernetes cluster.
	Kubernetes bool `json:"-"`
}

// The orders of a pool's line. The first is the default.
const (
	Arrival    = "arrival"
	Responsive = "responsive"
)

// The orders in which a pool backfills. The first is the default.
const (
	ShortestFirst = "shortest-first"
	InOrder       = "in-order"
)

// Pool looks up a pool. If there is no such pool, it returns one with only the name.
func (r *Rules) Pool(name string) Pool {
	if i := r.poolIndex(name); i >= 0 {
		return r.Pools[i]
	}
	return Pool{Name: name}
}

// HasPool reports whether the pool exists.
func (r *Rules) HasPool(name string) bool { return r.poolIndex(name) >= 0 }

func (r *Rules) poolIndex(name string) int {
	return slices.IndexFunc(r.Pools, func(p Pool) bool { return p.Name == name })
}

// Placement returns the settings that the placement engine of a pool needs.
func (r *Rules) Placement(pool Pool) model.PoolSettings {
	settings := model.PoolSettings{
		Hierarchy:       pool.Topology,
		BackfillInOrder: pool.Backfill == InOrder,
		Responsive:      pool.Order == Responsive,
		Queues:          map[string]model.QueueSettings{},
	}
	for _, queue := range r.Queues {
		limits := model.Resources{}
		for name, limit := range queue.Limits { // a limit of zero is kept: it forbids the resource
			limits[string(name)] = model.Amount(name, limit)
		}
		settings.Queues[queue.Name] = model.QueueSettings{Weight: ptr.Deref(queue.Weight, 0), Limits: limits}
	}
	return settings
}

// addDefaultPool must run before the default cluster is added.
func (c *Config) addDefaultPool() {
	if c.HasPool(DefaultPool) {
		return
	}
	pool := Pool{Name: DefaultPool}
	if len(c.Clusters) == 0 { // the pool will have the default cluster, whose nodes are in racks
		pool.Topology = []string{defaultRackLabel}
	}
	c.Pools = append(c.Pools, pool)
}

func (r *Rules) markKubernetesPool(name string) {
	if i := r.poolIndex(name); i >= 0 {
		r.Pools[i].Kubernetes = true
	}
}

func checkPool(at *yamldoc.Value, pool Pool) {
	if pool.Slurm != nil {
		checkSlurmPool(at, pool.Slurm)
		return
	}
	for i, label := range pool.Topology {
		level := at.Field("topology").Index(i)
		CheckKey(level, label)
		if slices.Contains(pool.Topology[:i], label) || label == model.ClusterLabel {
			level.Errorf("%q is already a level; remove it", label)
		}
	}
	if pool.Order != "" && pool.Order != Arrival && pool.Order != Responsive {
		at.Field("order").Errorf("%q is not an order of the line; use %s or %s", pool.Order, Arrival, Responsive)
	}
	if pool.Backfill != "" && pool.Backfill != ShortestFirst && pool.Backfill != InOrder {
		at.Field("backfill").Errorf("%q is not an order; use %s or %s", pool.Backfill, ShortestFirst, InOrder)
	}
}

func (r *Rules) checkPoolExists(at *yamldoc.Value, name string) {
	if !r.HasPool(name) {
		at.Errorf("there is no pool %q; add it to pools", name)
	}
}

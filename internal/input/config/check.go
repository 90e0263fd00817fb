package config

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

const maxNodesInGroup = 200_000

func (c *Config) check(at *yamldoc.Value) {
	for field, timeout := range map[string]time.Duration{
		"assemblyTimeout": c.AssemblyTimeout, "startTimeout": c.StartTimeout, "clusterTimeout": c.ClusterTimeout,
	} {
		if timeout <= 0 && at.Field(field).Text() != "" {
			at.Field(field).Errorf("must be longer than zero")
		}
	}
	checkRange(at.Field("maxGangSize"), c.MaxGangSize, model.MaxSize)
	checkStore(at, c.Store)
	if c.DefaultUniformityLabel != "" {
		CheckKey(at.Field("defaultGangNodeUniformityLabel"), c.DefaultUniformityLabel)
	}

	checkAdvise(at.Field("advise"), c.Advise)

	if len(c.SchedulerNames) == 0 {
		at.Field("schedulerNames").Errorf("list at least one name")
	}
	for i, name := range c.SchedulerNames {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			at.Field("schedulerNames").Index(i).Errorf("%q is not a scheduler's name; use lower-case letters, digits, '-' or '.'", name)
		}
	}

	checkNames(at.Field("pools"), c.Pools, func(p Pool) string { return p.Name })
	checkNames(at.Field("priorityClasses"), c.PriorityClasses, func(p model.PriorityClass) string { return p.Name })
	checkNames(at.Field("queues"), c.Queues, func(q Queue) string { return q.Name })
	checkNames(at.Field("clusters"), c.Clusters, func(c Cluster) string { return c.Name })
	for i, pool := range c.Pools {
		checkPoolSettings(at.Field("pools").Index(i), pool)
	}
	for i, queue := range c.Queues {
		c.checkQueue(at.Field("queues").Index(i), queue)
	}
	for i, cluster := range c.Clusters {
		c.checkCluster(at.Field("clusters").Index(i), cluster)
	}
}

func checkRange(at *yamldoc.Value, n, most int) bool {
	if n < 1 || n > most {
		at.Errorf("must be from 1 to %d", most)
		return false
	}
	return true
}

func checkNames[T any](at *yamldoc.Value, items []T, nameOf func(T) string) {
	seen := map[string]bool{}
	for i, item := range items {
		name := nameOf(item)
		if !events.ValidName(name) {
			at.Index(i).Field("name").Errorf("%q is not a valid name; %s", name, events.NameRule)
		} else if seen[name] {
			at.Index(i).Field("name").Errorf("%q is listed twice; keep one", name)
		}
		seen[name] = true
	}
}

// CheckKey reports a label's key or a resource's name that Kubernetes would refuse.
func CheckKey(at *yamldoc.Value, key string) {
	if faults := validation.IsQualifiedName(key); len(faults) > 0 {
		at.Errorf("%q is not a valid name: %s", key, strings.Join(faults, "; "))
	}
}

// CheckNamespace reports a namespace that Kubernetes would refuse.
func CheckNamespace(at *yamldoc.Value, namespace string) {
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		at.Errorf("%q is not a valid namespace; use up to 63 lower-case letters, digits or '-'", namespace)
	}
}

func checkPoolSettings(at *yamldoc.Value, pool Pool) {
	if pool.Slurm != nil {
		checkSlurmPool(at, pool.Slurm)
		return
	}
	for i, label := range pool.Topology {
		at := at.Field("topology").Index(i)
		CheckKey(at, label)
		if slices.Index(pool.Topology, label) < i || label == model.ClusterLabel {
			at.Errorf("%q is already a level; remove it", label)
		}
	}
	if pool.Backfill != "" && pool.Backfill != ShortestFirst && pool.Backfill != InOrder {
		at.Field("backfill").Errorf("%q is not an order; use %s or %s", pool.Backfill, ShortestFirst, InOrder)
	}
}

func checkTaints(at *yamldoc.Value, taints []corev1.Taint) {
	effects := []corev1.TaintEffect{corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute}
	for i, taint := range taints {
		CheckKey(at.Index(i).Field("key"), taint.Key)
		if !slices.Contains(effects, taint.Effect) {
			at.Index(i).Field("effect").Errorf("%q is not one of %q", taint.Effect, effects)
		}
	}
}

func (c *Config) checkQueue(at *yamldoc.Value, queue Queue) {
	checkSlurmAccess(at.Field("slurm"), queue.Slurm)
	for name := range queue.Limits {
		CheckKey(at.Field("limits", string(name)), string(name))
	}
	if queue.Weight != nil && *queue.Weight <= 0 {
		at.Field("weight").Errorf("must be more than zero")
	}
	for i, namespace := range queue.Namespaces {
		CheckNamespace(at.Field("namespaces").Index(i), namespace)
	}
	for i, pool := range queue.Pools {
		c.checkPool(at.Field("pools").Index(i), pool)
	}
	for i, class := range queue.PriorityClasses {
		if _, ok := c.Class(class); !ok {
			at.Field("priorityClasses").Index(i).Errorf("there is no priority class %q; add it to priorityClasses", class)
		}
	}
}

func (c *Config) checkPool(at *yamldoc.Value, pool string) {
	if !c.HasPool(pool) {
		at.Errorf("there is no pool %q; add it to pools", pool)
	}
}

func (c *Config) checkCluster(at *yamldoc.Value, cluster Cluster) {
	c.checkPool(at.Field("pool"), cluster.Pool)
	kinds := 0
	if cluster.Local != nil {
		kinds++
		checkNodes(at.Field("local", "nodes"), cluster.Local.Nodes)
	}
	if cluster.Simulated != nil {
		kinds++
		checkNodes(at.Field("simulated", "nodes"), cluster.Simulated.Nodes)
	}
	if cluster.Kubernetes != nil {
		kinds++
		checkKubernetes(at.Field("kubernetes"), cluster.Kubernetes)
		if i := slices.IndexFunc(c.Clusters, func(other Cluster) bool {
			return other.Pool == cluster.Pool && (other.Local != nil || other.Simulated != nil)
		}); i >= 0 && kinds == 1 {
			at.Errorf("a gang could not span this cluster and %s, which is not Kubernetes; put one of them in another pool", c.Clusters[i].Name)
		}
	}
	misspelt := slices.ContainsFunc([]string{"local", "simulated", "kubernetes"}, func(kind string) bool { return at.Field(kind).Faulty() })
	if kinds > 1 || kinds == 0 && !misspelt {
		at.Errorf("set exactly one of local, simulated and kubernetes")
	}
}

func checkKubernetes(at *yamldoc.Value, k *Kubernetes) {
	for i, namespace := range k.Namespaces {
		CheckNamespace(at.Field("namespaces").Index(i), namespace)
	}
	if *k.NodeTimeout <= 0 {
		at.Field("nodeTimeout").Errorf("must be longer than zero")
	}
	if len(validation.IsDNS1123Subdomain(k.Domain)) > 0 {
		at.Field("domain").Errorf("%q is not a DNS name such as cluster.local", k.Domain)
	}
}

func checkNodes(at *yamldoc.Value, groups []NodeGroup) {
	if len(groups) == 0 {
		at.Errorf("list at least one node")
	}
	seen := map[string]bool{}
	for i, group := range groups {
		at := at.Index(i)
		if group.Name == "" || len(validation.IsValidLabelValue(group.Name)) > 0 {
			at.Field("name").Errorf("%q is not a valid node name; use up to 63 letters, digits, '-', '_' or '.'", group.Name)
		}
		checkTaints(at.Field("taints"), group.Taints)
		for key := range group.Labels {
			CheckKey(at.Field("labels", key), key)
		}
		for name := range group.Resources {
			CheckKey(at.Field("resources", string(name)), string(name))
		}
		if group.Count != nil && !checkRange(at.Field("count"), *group.Count, maxNodesInGroup) {
			continue
		}
		for _, name := range group.Names() {
			if seen[name] {
				at.Field("name").Errorf("the cluster already has a node %q; use another name", name)
			}
			seen[name] = true
		}
	}
}

// Package config reads and checks an installation's configuration file.
package config

import (
	"cmp"
	"errors"
	"os"
	"slices"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// The names that need no configuring.
const (
	DefaultPool  = "default"
	DefaultClass = "armada-default"
)

// Config is a checked configuration, with its defaults filled in.
type Config struct {
	Rules
	Store
	SchedulerNames []string `json:"schedulerNames"`
	// ClusterTimeout is how long a cluster may be silent before its members are given up.
	// With none, they never are.
	ClusterTimeout time.Duration `json:"clusterTimeout"`
	Clusters       []Cluster     `json:"clusters"`
	Advise         Advise        `json:"advise"`
	// SubmittedOnly leaves alone the Pods that ask for Muster. It is for a run that
	// will soon end, beside the installation that those Pods are meant for.
	SubmittedOnly bool `json:"-"`
}

// Rules is the part of the configuration that a job file is checked against.
type Rules struct {
	AssemblyTimeout        time.Duration         `json:"assemblyTimeout"`
	StartTimeout           time.Duration         `json:"startTimeout"`
	MaxGangSize            int                   `json:"maxGangSize"`
	DefaultUniformityLabel string                `json:"defaultGangNodeUniformityLabel"`
	Queues                 []Queue               `json:"queues"`
	PriorityClasses        []model.PriorityClass `json:"priorityClasses"`
	Pools                  []Pool                `json:"pools"`
	// Namespaces are those that the Kubernetes clusters list.
	Namespaces []string `json:"-"`
}

// Queue is a tenant. Each list says what it may use. An empty one allows all, except
// for namespaces; see [Queue.PodNamespaces].
type Queue struct {
	Name            string              `json:"name"`
	Weight          *float64            `json:"weight"`
	Limits          corev1.ResourceList `json:"limits"`
	Namespaces      []string            `json:"namespaces"`
	Pools           []string            `json:"pools"`
	PriorityClasses []string            `json:"priorityClasses"`
	Slurm           SlurmAccess         `json:"slurm"`
}

// Pool is a set of nodes under one allocator.
type Pool struct {
	Name string `json:"name"`
	// Topology lists node labels from the widest to the narrowest.
	Topology []string `json:"topology"`
	Backfill string   `json:"backfill"`
	Slurm    *Slurm   `json:"slurm"`
	// WorkloadsOnly refuses submissions, so that Muster creates nothing in the pool.
	WorkloadsOnly bool `json:"workloadsOnly,omitempty"`
	// Kubernetes says that one of its clusters is.
	Kubernetes bool `json:"-"`
}

// The orders of backfill. The first is the default.
const (
	ShortestFirst = "shortest-first"
	InOrder       = "in-order"
)

// Slurm says how to reach the Slurm that allocates a pool.
type Slurm struct {
	URL       string `json:"url"`
	User      string `json:"user"`
	TokenFile string `json:"tokenFile"`
	// KillWait is that of slurm.conf.
	KillWait     time.Duration `json:"killWait"`
	PollInterval time.Duration `json:"pollInterval"`
	// NodeLabel, if set, is the label whose value is a node's name in Slurm.
	NodeLabel string `json:"nodeLabel"`
	// KeepAllocation is how long a LeaderWorkerSet group's job waits for the group to be made again.
	KeepAllocation time.Duration `json:"keepAllocation"`
}

// SlurmAccess is who a queue's gangs may be in Slurm, and what they may use. An empty list of
// users, groups or accounts allows no choice. The first entry of a list is the default, except
// for reservations.
type SlurmAccess struct {
	Users    []uint32 `json:"users"`
	Groups   []uint32 `json:"groups"`
	Accounts []string `json:"accounts"`
	// Priority lets gangs set their jobs' priority, which only an operator may in Slurm.
	Priority bool `json:"priority"`
	// With no Partitions, Slurm decides which partitions, QoS and reservations the user may have.
	// With some, the queue has exactly what these three list, on the authority of the pool's token.
	Partitions   []string `json:"partitions"`
	QoS          []string `json:"qos"`
	Reservations []string `json:"reservations"`
}

// Cluster runs members. Exactly one of its kinds is set.
type Cluster struct {
	Name       string      `json:"name"`
	Pool       string      `json:"pool"`
	Local      *Local      `json:"local"`
	Simulated  *Simulated  `json:"simulated"`
	Kubernetes *Kubernetes `json:"kubernetes"`
}

// Local runs members as processes on one host.
type Local struct {
	Nodes []NodeGroup `json:"nodes"`
	// Runner leaves the launching of members to a "muster runner" that shares
	// the cluster's folder, in another container, say.
	Runner bool `json:"runner"`
}

// Simulated has members that only pretend to run.
type Simulated struct {
	Nodes []NodeGroup `json:"nodes"`
	// KeepFinished is how long an attempt is remembered after its last member ends.
	KeepFinished time.Duration `json:"keepFinished"`
}

// Kubernetes says how to reach a Kubernetes cluster.
type Kubernetes struct {
	// Kubeconfig, if empty, is the one that kubectl would use, or the Pod's own account.
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
	// Namespaces are those in which Muster adopts and creates Pods. Empty means all.
	Namespaces []string `json:"namespaces"`
	// KeepFinishedPods is how long the Pods that Muster created stay, for their logs.
	KeepFinishedPods *time.Duration `json:"keepFinishedPods"`
	// NodeTimeout is how long a node may be silent before its members are given up.
	NodeTimeout *time.Duration `json:"nodeTimeout"`
	// Domain ends the DNS names of the cluster's Services.
	Domain  string  `json:"domain"`
	Ingress Ingress `json:"ingress"`
	// CompositePodGroups has Muster read that alpha API.
	CompositePodGroups bool `json:"compositePodGroups"`
}

// Ingress completes the Ingresses that Armada jobs ask for.
type Ingress struct {
	ClassName      string `json:"className"`
	HostnameSuffix string `json:"hostnameSuffix"`
	CertNameSuffix string `json:"certNameSuffix"`
}

// Covers reports whether Muster works in a namespace.
func (k *Kubernetes) Covers(namespace string) bool {
	return len(k.Namespaces) == 0 || slices.Contains(k.Namespaces, namespace)
}

// NodeGroup is some identical virtual nodes.
type NodeGroup struct {
	Name      string              `json:"name"`
	Count     *int                `json:"count"`
	Labels    map[string]string   `json:"labels"`
	Resources corev1.ResourceList `json:"resources"`
	Taints    []corev1.Taint      `json:"taints"`
	Cordoned  bool                `json:"cordoned"`
}

// Names are name-0, name-1 and so on, or just the name if there is no count.
func (g NodeGroup) Names() []string {
	if g.Count == nil {
		return []string{g.Name}
	}
	names := make([]string, *g.Count)
	for i := range names {
		names[i] = g.Name + "-" + strconv.Itoa(i)
	}
	return names
}

// Load reads a file. With no path, it returns the defaults.
func Load(path string) (*Config, error) {
	if path == "" {
		return Parse("", nil)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data)
}

// Parse reads a file's content. Its error has a line for each fault.
func Parse(name string, data []byte) (*Config, error) {
	c := &Config{
		Rules:          Rules{AssemblyTimeout: 10 * time.Minute, StartTimeout: 10 * time.Minute, MaxGangSize: 20_000},
		SchedulerNames: []string{"muster"},
		Store:          defaultStore(), Advise: defaultAdvise,
	}
	var report yamldoc.Report
	docs := yamldoc.Parse(data, &report)
	if len(docs) > 0 {
		docs[0].Decode(c, yamldoc.Strict)
		c.StorageIsSet = docs[0].Field("storage").Text() != ""
	}
	c.fillDefaults()
	if len(docs) > 0 {
		c.check(docs[0])
	}
	if len(docs) > 1 {
		docs[1].Errorf("a configuration is one document; merge this one into the first")
	}
	var errs []error
	for _, fault := range report.Errors() {
		errs = append(errs, errors.New(yamldoc.Describe(name, fault)))
	}
	return c, errors.Join(errs...)
}

func (c *Config) fillDefaults() {
	for _, class := range []model.PriorityClass{
		{Name: DefaultClass, Value: 1000},
		{Name: "armada-preemptible", Value: 1000, Preemptible: true},
	} {
		if _, ok := c.Class(class.Name); !ok {
			c.PriorityClasses = append(c.PriorityClasses, class)
		}
	}
	if !c.HasPool(DefaultPool) {
		c.Pools = append(c.Pools, Pool{Name: DefaultPool})
		if len(c.Clusters) == 0 {
			c.Pools[len(c.Pools)-1].Topology = []string{"rack"}
		}
	}
	for _, pool := range c.Pools {
		if s := pool.Slurm; s != nil {
			s.KillWait, s.PollInterval = cmp.Or(s.KillWait, 30*time.Second), cmp.Or(s.PollInterval, time.Second)
			s.KeepAllocation = cmp.Or(s.KeepAllocation, time.Minute)
		}
	}
	if len(c.Clusters) == 0 {
		c.Clusters = []Cluster{{Name: "local", Local: &Local{Nodes: []NodeGroup{defaultRack("a"), defaultRack("b")}}}}
	}
	for i := range c.Clusters {
		c.Clusters[i].Pool = cmp.Or(c.Clusters[i].Pool, DefaultPool)
		if s := c.Clusters[i].Simulated; s != nil {
			s.KeepFinished = cmp.Or(s.KeepFinished, 24*time.Hour)
		}
		if k := c.Clusters[i].Kubernetes; k != nil {
			k.KeepFinishedPods, k.NodeTimeout = cmp.Or(k.KeepFinishedPods, new(time.Hour)), cmp.Or(k.NodeTimeout, new(5*time.Minute))
			for p := range c.Pools {
				c.Pools[p].Kubernetes = c.Pools[p].Kubernetes || c.Pools[p].Name == c.Clusters[i].Pool
			}
			c.Namespaces = append(c.Namespaces, k.Namespaces...)
			k.Domain = cmp.Or(k.Domain, "cluster.local")
			k.Ingress.HostnameSuffix = cmp.Or(k.Ingress.HostnameSuffix, "svc")
			k.Ingress.CertNameSuffix = cmp.Or(k.Ingress.CertNameSuffix, "ingress-tls-certificate")
		}
	}
}

func defaultRack(name string) NodeGroup {
	return NodeGroup{Name: name, Count: new(2), Labels: map[string]string{"rack": name}, Resources: corev1.ResourceList{
		"cpu": resource.MustParse("8"), "memory": resource.MustParse("32Gi"), "nvidia.com/gpu": resource.MustParse("8"),
	}}
}

// Queue finds a queue. With none listed, every name is one.
func (r *Rules) Queue(name string) (Queue, bool) {
	if i := slices.IndexFunc(r.Queues, func(q Queue) bool { return q.Name == name }); i >= 0 {
		return r.Queues[i], true
	}
	return Queue{Name: name}, len(r.Queues) == 0
}

// Class finds a priority class.
func (r *Rules) Class(name string) (model.PriorityClass, bool) {
	if i := slices.IndexFunc(r.PriorityClasses, func(c model.PriorityClass) bool { return c.Name == name }); i >= 0 {
		return r.PriorityClasses[i], true
	}
	return model.PriorityClass{Name: name}, false
}

// Pool finds a pool. One that does not exist has only its name.
func (r *Rules) Pool(name string) Pool {
	if i := slices.IndexFunc(r.Pools, func(p Pool) bool { return p.Name == name }); i >= 0 {
		return r.Pools[i]
	}
	return Pool{Name: name}
}

// HasPool reports whether the pool exists.
func (r *Rules) HasPool(name string) bool {
	return slices.ContainsFunc(r.Pools, func(p Pool) bool { return p.Name == name })
}

// ClustersIn lists the names of a pool's clusters.
func (c *Config) ClustersIn(pool string) (names []string) {
	for _, cluster := range c.Clusters {
		if cluster.Pool == pool {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// Placement is what the engine of a pool needs to know.
func (r *Rules) Placement(pool Pool) model.PoolSettings {
	settings := model.PoolSettings{Hierarchy: pool.Topology, BackfillInOrder: pool.Backfill == InOrder, Queues: map[string]model.QueueSettings{}}
	for _, queue := range r.Queues {
		q := model.QueueSettings{Limits: model.Resources{}}
		if queue.Weight != nil {
			q.Weight = *queue.Weight
		}
		for name, limit := range queue.Limits { // a limit of zero is one
			q.Limits[string(name)] = model.Amount(name, limit)
		}
		settings.Queues[queue.Name] = q
	}
	return settings
}

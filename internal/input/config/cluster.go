package config

import (
	"cmp"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Cluster runs members. Exactly one of Local, Simulated and Kubernetes is set.
type Cluster struct {
	Name       string      `json:"name"`
	Pool       string      `json:"pool"`
	Local      *Local      `json:"local"`
	Simulated  *Simulated  `json:"simulated"`
	Kubernetes *Kubernetes `json:"kubernetes"`
}

// Local is a cluster that runs members as processes on one host.
type Local struct {
	Nodes []NodeGroup `json:"nodes"`
	// Runner leaves the launching of members to a "muster runner" that shares
	// the cluster's folder, for example from another container.
	Runner bool `json:"runner"`
}

// Simulated is a cluster whose members only pretend to run.
type Simulated struct {
	Nodes []NodeGroup `json:"nodes"`
	// KeepFinished is how long an attempt is remembered after its last member ends.
	KeepFinished time.Duration `json:"keepFinished"`
}

// Kubernetes says how to reach a Kubernetes cluster.
type Kubernetes struct {
	// Kubeconfig is a path. If it is empty, Muster uses the file that kubectl would, or the service account of its own Pod.
	Kubeconfig string `json:"kubeconfig"`
	Context    string `json:"context"`
	// Namespaces are those in which Muster adopts and creates Pods. An empty list means all.
	Namespaces []string `json:"namespaces"`
	// KeepFinishedPods is how long the Pods that Muster created are kept after they end, for their logs.
	KeepFinishedPods *time.Duration `json:"keepFinishedPods"`
	// NodeTimeout is how long a node may be silent before its members are given up.
	NodeTimeout *time.Duration `json:"nodeTimeout"`
	// Domain is the suffix of the DNS names of the cluster's Services.
	Domain  string  `json:"domain"`
	Ingress Ingress `json:"ingress"`
	// CompositePodGroups makes Muster read that API, which is alpha.
	CompositePodGroups bool `json:"compositePodGroups"`
}

// Ingress has the settings for the Ingresses that Armada jobs ask for.
type Ingress struct {
	ClassName      string `json:"className"`
	HostnameSuffix string `json:"hostnameSuffix"`
	CertNameSuffix string `json:"certNameSuffix"`
}

// Covers reports whether Muster works in a namespace.
func (k *Kubernetes) Covers(namespace string) bool {
	return len(k.Namespaces) == 0 || slices.Contains(k.Namespaces, namespace)
}

// ClustersIn returns the names of a pool's clusters.
func (c *Config) ClustersIn(pool string) []string {
	var names []string
	for _, cluster := range c.Clusters {
		if cluster.Pool == pool {
			names = append(names, cluster.Name)
		}
	}
	return names
}

// defaultCluster is the cluster of a configuration that lists none.
func defaultCluster() Cluster {
	return Cluster{Name: "local", Local: &Local{Nodes: []NodeGroup{defaultRack("a"), defaultRack("b")}}}
}

func (cluster *Cluster) fillDefaults() {
	cluster.Pool = cmp.Or(cluster.Pool, DefaultPool)
	if simulated := cluster.Simulated; simulated != nil {
		simulated.KeepFinished = cmp.Or(simulated.KeepFinished, 24*time.Hour)
	}
	if k := cluster.Kubernetes; k != nil {
		k.KeepFinishedPods = cmp.Or(k.KeepFinishedPods, new(time.Hour))
		k.NodeTimeout = cmp.Or(k.NodeTimeout, new(5*time.Minute))
		k.Domain = cmp.Or(k.Domain, "cluster.local")
		k.Ingress.HostnameSuffix = cmp.Or(k.Ingress.HostnameSuffix, "svc")
		k.Ingress.CertNameSuffix = cmp.Or(k.Ingress.CertNameSuffix, "ingress-tls-certificate")
	}
}

func (c *Config) checkCluster(at *yamldoc.Value, cluster Cluster) {
	c.checkPoolExists(at.Field("pool"), cluster.Pool)
	kindsSet := 0
	if cluster.Local != nil {
		kindsSet++
		checkNodeGroups(at.Field("local", "nodes"), cluster.Local.Nodes)
	}
	if cluster.Simulated != nil {
		kindsSet++
		checkNodeGroups(at.Field("simulated", "nodes"), cluster.Simulated.Nodes)
	}
	if cluster.Kubernetes != nil {
		kindsSet++
		checkKubernetes(at.Field("kubernetes"), cluster.Kubernetes)
	}
	if kindsSet == 1 {
		if cluster.Kubernetes != nil {
			c.checkPoolIsAllKubernetes(at, cluster.Pool)
		}
		return
	}
	// A kind that is misspelt or malformed is not set either, but has been reported already.
	kindHasFault := at.Field("local").Faulty() || at.Field("simulated").Faulty() || at.Field("kubernetes").Faulty()
	if kindsSet > 1 || !kindHasFault {
		at.Errorf("set exactly one of local, simulated and kubernetes")
	}
}

func (c *Config) checkPoolIsAllKubernetes(at *yamldoc.Value, pool string) {
	for _, other := range c.Clusters {
		hasVirtualNodes := other.Local != nil || other.Simulated != nil
		if other.Pool == pool && hasVirtualNodes {
			at.Errorf("a gang could not span this cluster and %s, which is not Kubernetes; put one of them in another pool", other.Name)
			return
		}
	}
}

func checkKubernetes(at *yamldoc.Value, k *Kubernetes) {
	checkNamespaces(at.Field("namespaces"), k.Namespaces)
	if *k.NodeTimeout <= 0 {
		at.Field("nodeTimeout").Errorf("must be longer than zero")
	}
	if len(validation.IsDNS1123Subdomain(k.Domain)) > 0 {
		at.Field("domain").Errorf("%q is not a DNS name such as cluster.local", k.Domain)
	}
}

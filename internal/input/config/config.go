package config

import (
	"errors"
	"os"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Config is a checked configuration, with its defaults filled in.
type Config struct {
	Rules
	Store
	SchedulerNames []string `json:"schedulerNames"`
	// ClusterTimeout is how long a cluster may be silent before its members are given up.
	// If it is zero, they are never given up.
	ClusterTimeout time.Duration `json:"clusterTimeout"`
	Clusters       []Cluster     `json:"clusters"`
	Advise         Advise        `json:"advise"`
	// SubmittedOnly makes Muster ignore the Pods that ask for it. It is for a short-lived
	// run beside the installation that those Pods are meant for.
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
	// Namespaces has the namespaces that the Kubernetes clusters list.
	Namespaces []string `json:"-"`
}

// Load reads a configuration file. If the path is empty, it returns the defaults.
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

// Parse reads the content of the configuration file with the given name. The error has one line for each fault.
func Parse(name string, data []byte) (*Config, error) {
	c := initialConfig()
	var report yamldoc.Report
	docs := yamldoc.Parse(data, &report)
	if len(docs) == 0 {
		c.fillDefaults()
		return c, joinFaults(name, &report)
	}
	doc := docs[0]
	doc.Decode(c, yamldoc.Strict)
	c.StorageIsSet = doc.Field("storage").Text() != ""
	c.fillDefaults()
	c.check(doc)
	if len(docs) > 1 {
		docs[1].Errorf("a configuration is one document; merge this one into the first")
	}
	return c, joinFaults(name, &report)
}

func joinFaults(name string, report *yamldoc.Report) error {
	var errs []error
	for _, fault := range report.Errors() {
		errs = append(errs, errors.New(yamldoc.Describe(name, fault)))
	}
	return errors.Join(errs...)
}

// initialConfig has the defaults that are set before the file is decoded, and that the file overwrites.
func initialConfig() *Config {
	return &Config{
		Rules: Rules{
			AssemblyTimeout: 10 * time.Minute,
			StartTimeout:    10 * time.Minute,
			MaxGangSize:     20_000,
		},
		Store:          defaultStore(),
		SchedulerNames: []string{"muster"},
		Advise:         defaultAdvise,
	}
}

// fillDefaults sets the defaults that depend on what the file lists, and the fields that are derived from others.
func (c *Config) fillDefaults() {
	c.addBuiltInClasses()
	c.addDefaultPool()
	for _, pool := range c.Pools {
		if pool.Slurm != nil {
			pool.Slurm.fillDefaults()
		}
	}
	if len(c.Clusters) == 0 {
		c.Clusters = []Cluster{defaultCluster()}
	}
	for i := range c.Clusters {
		cluster := &c.Clusters[i]
		cluster.fillDefaults()
		if cluster.Kubernetes != nil {
			c.markKubernetesPool(cluster.Pool)
			c.Namespaces = append(c.Namespaces, cluster.Kubernetes.Namespaces...)
		}
	}
}

// check reports each fault of the configuration at its location in the document.
func (c *Config) check(doc *yamldoc.Value) {
	checkTimeout(doc.Field("assemblyTimeout"), c.AssemblyTimeout)
	checkTimeout(doc.Field("startTimeout"), c.StartTimeout)
	checkTimeout(doc.Field("clusterTimeout"), c.ClusterTimeout)
	checkRange(doc.Field("maxGangSize"), c.MaxGangSize, model.MaxSize)
	checkStore(doc, c.Store)
	if c.DefaultUniformityLabel != "" {
		CheckKey(doc.Field("defaultGangNodeUniformityLabel"), c.DefaultUniformityLabel)
	}
	checkAdvise(doc.Field("advise"), c.Advise)
	checkSchedulerNames(doc.Field("schedulerNames"), c.SchedulerNames)

	checkNames(doc.Field("pools"), c.Pools, func(p Pool) string { return p.Name })
	checkNames(doc.Field("priorityClasses"), c.PriorityClasses, func(p model.PriorityClass) string { return p.Name })
	checkNames(doc.Field("queues"), c.Queues, func(q Queue) string { return q.Name })
	checkNames(doc.Field("clusters"), c.Clusters, func(c Cluster) string { return c.Name })
	for i, pool := range c.Pools {
		checkPool(doc.Field("pools").Index(i), pool)
	}
	for i, queue := range c.Queues {
		c.checkQueue(doc.Field("queues").Index(i), queue)
	}
	for i, cluster := range c.Clusters {
		c.checkCluster(doc.Field("clusters").Index(i), cluster)
	}
}

func checkSchedulerNames(at *yamldoc.Value, names []string) {
	if len(names) == 0 {
		at.Errorf("list at least one name")
	}
	for i, name := range names {
		if len(validation.IsDNS1123Subdomain(name)) > 0 {
			at.Index(i).Errorf("%q is not a scheduler's name; use lower-case letters, digits, '-' or '.'", name)
		}
	}
}

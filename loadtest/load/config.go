package load

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// tenants is the part of a configuration that does not depend on its clusters.
const tenants = `assemblyTimeout: 5s
queues:
  - {name: research, weight: 2}
  - {name: product}
  - {name: batch}
  - {name: students}
priorityClasses:
  - {name: low, value: 100, preemptible: true}
  - {name: urgent, value: 10000}
`

// Config is a configuration that suits the load. It sets neither replicas nor storage, so a caller may append them.
const Config = tenants + `pools:
  - {name: default, topology: [rack]}
  - {name: wide}
  - {name: small}
  - {name: host}
clusters:
  - name: main
    simulated:
      keepFinished: 3m
      nodes:
        - {name: a, count: 4, labels: {rack: a}, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8, ephemeral-storage: 1G}}
        - {name: b, count: 4, labels: {rack: b}, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8, ephemeral-storage: 1G}}
  - name: east
    pool: wide
    simulated:
      keepFinished: 3m
      nodes:
        - {name: e, count: 4, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8, ephemeral-storage: 1G}}
  - name: west
    pool: wide
    simulated:
      keepFinished: 3m
      nodes:
        - {name: w, count: 4, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8, ephemeral-storage: 1G}}
  - name: annex
    pool: small
    simulated:
      keepFinished: 3m
      nodes:
        - {name: s, count: 6, resources: {cpu: 8, memory: 32Gi, ephemeral-storage: 1G}}
  - name: host
    pool: host
    local:
      nodes:
        - {name: h, count: 2, resources: {cpu: 2, memory: 4Gi, ephemeral-storage: 1G}}
`

// ReadSetup returns the nodes, priority classes and timeouts of the installation that the options are for.
func ReadSetup(options Options) (history.Setup, error) {
	settings, err := config.Parse("config", options.Config)
	if err != nil {
		return history.Setup{}, err
	}
	return setupOf(settings, options)
}

func setupOf(settings *config.Config, options Options) (history.Setup, error) {
	setup := history.Setup{
		Classes:         map[string]history.Class{},
		AssemblyTimeout: settings.AssemblyTimeout,
		StartTimeout:    settings.StartTimeout,
	}
	for _, class := range settings.PriorityClasses {
		setup.Classes[class.Name] = history.Class{Preemptible: class.Preemptible, Value: &class.Value}
	}
	for _, cluster := range settings.Clusters {
		setup.Nodes = append(setup.Nodes, usableNodes(cluster)...)
		if cluster.Kubernetes != nil && options.Kubernetes != nil {
			setup.Nodes = append(setup.Nodes, manifestNodes(settings, cluster)...)
		}
	}
	return setup, checkLocalNamesUnique(setup.Nodes)
}

// usableNodes returns the cluster's nodes on which the load's gangs may run. The configuration has none for a Kubernetes cluster.
func usableNodes(cluster config.Cluster) []history.Node {
	var groups []config.NodeGroup
	platform := history.Simulated
	switch {
	case cluster.Local != nil:
		platform = history.Local
		groups = cluster.Local.Nodes
	case cluster.Simulated != nil:
		groups = cluster.Simulated.Nodes
	}
	var nodes []history.Node
	for _, group := range groups {
		if group.Cordoned || slices.ContainsFunc(group.Taints, needsToleration) {
			continue
		}
		capacity := history.Resources{}
		for name, amount := range group.Resources {
			capacity[string(name)] = amount.MilliValue()
		}
		for _, name := range group.Names() {
			nodes = append(nodes, history.Node{
				Pool:     cluster.Pool,
				Cluster:  cluster.Name,
				Name:     name,
				Platform: platform,
				Capacity: capacity,
			})
		}
	}
	return nodes
}

func needsToleration(taint corev1.Taint) bool {
	return taint.Effect != corev1.TaintEffectPreferNoSchedule
}

// checkLocalNamesUnique is needed because a line of the ledger names a member's node, and not its cluster.
func checkLocalNamesUnique(nodes []history.Node) error {
	seen := map[string]bool{}
	for _, node := range nodes {
		if node.Platform != history.Local {
			continue
		}
		if seen[node.Name] {
			return fmt.Errorf("two local clusters have a node %s, which the ledger cannot tell apart; rename one", node.Name)
		}
		seen[node.Name] = true
	}
	return nil
}

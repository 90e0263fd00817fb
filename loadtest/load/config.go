package load

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// Config is an installation that suits the mix. It sets neither replicas nor storage, so a caller may append them.
const Config = `assemblyTimeout: 5s
queues:
  - {name: research, weight: 2}
  - {name: product}
  - {name: batch}
  - {name: students}
priorityClasses:
  - {name: low, value: 100, preemptible: true}
  - {name: urgent, value: 10000}
pools:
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

// ReadSetup reads a configuration's nodes, classes and timeouts.
func ReadSetup(text []byte) (history.Setup, error) {
	c, err := config.Parse("config", text)
	if err != nil {
		return history.Setup{}, err
	}
	return setupOf(c)
}

// setupOf leaves out the nodes that the load's gangs may not use.
func setupOf(c *config.Config) (history.Setup, error) {
	setup := history.Setup{
		Classes: map[string]history.Class{}, AssemblyTimeout: c.AssemblyTimeout, StartTimeout: c.StartTimeout,
	}
	for _, class := range c.PriorityClasses {
		setup.Classes[class.Name] = history.Class{Preemptible: class.Preemptible, Value: &class.Value}
	}
	local := map[string]bool{}
	for _, cluster := range c.Clusters {
		var groups []config.NodeGroup
		if cluster.Local != nil {
			groups = cluster.Local.Nodes
		} else if cluster.Simulated != nil {
			groups = cluster.Simulated.Nodes
		}
		for _, group := range groups {
			if group.Cordoned || slices.ContainsFunc(group.Taints, func(t corev1.Taint) bool { return t.Effect != corev1.TaintEffectPreferNoSchedule }) {
				continue
			}
			capacity := history.Resources{}
			for name, amount := range group.Resources {
				capacity[string(name)] = amount.MilliValue()
			}
			for _, name := range group.Names() {
				if cluster.Local != nil && local[name] {
					return setup, fmt.Errorf("two local clusters have a node %s, which the ledger cannot tell apart; rename one", name)
				}
				local[name] = local[name] || cluster.Local != nil
				setup.Nodes = append(setup.Nodes, history.Node{Pool: cluster.Pool, Cluster: cluster.Name, Name: name, Local: cluster.Local != nil, Capacity: capacity})
			}
		}
	}
	return setup, nil
}

package load

import (
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/loadtest/history"
)

// pool is what the mix must know about a pool to draw gangs that fit on it.
type pool struct {
	name           string
	nodeCount      int
	nodesByCluster map[string]int
	// platform is [history.Local] if any of the nodes is, and otherwise that of them all.
	platform history.Platform
	// nodeCapacity is what every node has: for each resource, the least amount on any node.
	nodeCapacity history.Resources
}

// poolsOf returns the pools in the order of their first nodes.
func poolsOf(setup history.Setup) []*pool {
	var pools []*pool
	byName := map[string]*pool{}
	for _, node := range setup.Nodes {
		if byName[node.Pool] == nil {
			byName[node.Pool] = &pool{name: node.Pool, nodesByCluster: map[string]int{}, nodeCapacity: maps.Clone(node.Capacity)}
			pools = append(pools, byName[node.Pool])
		}
		byName[node.Pool].addNode(node)
	}
	return pools
}

func (p *pool) addNode(node history.Node) {
	p.nodeCount++
	p.nodesByCluster[node.Cluster]++
	if p.platform != history.Local {
		p.platform = node.Platform
	}
	for name, amount := range p.nodeCapacity {
		p.nodeCapacity[name] = min(amount, node.Capacity[name])
	}
}

// requestsFor returns requests such that a node holds membersPerNode members. They cover CPU, memory
// and extended resources such as GPUs. All but CPU are rounded down to whole units.
func (p *pool) requestsFor(membersPerNode int64) history.Resources {
	requests := history.Resources{}
	for name, capacity := range p.nodeCapacity {
		isExtended := strings.Contains(name, "/")
		if name != "cpu" && name != "memory" && !isExtended {
			continue
		}
		amount := capacity / membersPerNode
		if name != "cpu" {
			amount -= amount % 1000
		}
		if amount > 0 {
			requests[name] = amount
		}
	}
	return requests
}

// limitsFor leaves out CPU. With that limit too a Pod's CPUs would be pinned, which a Slurm pool refuses.
func limitsFor(requests history.Resources) history.Resources {
	limits := maps.Clone(requests)
	delete(limits, "cpu")
	return limits
}

// queue is a queue with the priority classes and the pools that the load may use in it.
type queue struct {
	name    string
	classes []string
	// simulatedPools are those whose members only pretend to run, which a Kubernetes cluster's do too.
	simulatedPools []*pool
	localPools     []*pool
}

// usableQueues returns the queues that may use a simulated pool. If the configuration lists no queues, it makes up three.
func usableQueues(configured []config.Queue, setup history.Setup) ([]queue, error) {
	if len(configured) == 0 {
		configured = []config.Queue{{Name: "load-a"}, {Name: "load-b"}, {Name: "load-c"}}
	}
	pools := poolsOf(setup)
	allClasses := slices.Sorted(maps.Keys(setup.Classes))
	var queues []queue
	for _, settings := range configured {
		if candidate := newQueue(settings, pools, allClasses); len(candidate.simulatedPools) > 0 {
			queues = append(queues, candidate)
		}
	}
	if len(queues) == 0 {
		return nil, errors.New("no queue may use a pool of simulated clusters; `loadtest config` prints a configuration that has some")
	}
	return queues, nil
}

// newQueue applies a queue's lists of pools and classes. An empty list allows all.
func newQueue(settings config.Queue, allPools []*pool, allClasses []string) queue {
	result := queue{name: settings.Name, classes: settings.PriorityClasses}
	if len(result.classes) == 0 {
		result.classes = allClasses
	}
	for _, pool := range allPools {
		if len(settings.Pools) > 0 && !slices.Contains(settings.Pools, pool.name) {
			continue
		}
		if pool.platform == history.Local {
			result.localPools = append(result.localPools, pool)
		} else {
			result.simulatedPools = append(result.simulatedPools, pool)
		}
	}
	return result
}

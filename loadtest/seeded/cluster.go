package seeded

import (
	"fmt"

	"github.com/muster-scheduler/muster/loadtest/judge"
)

// The labels and the taint that nodes have.
const (
	modelLabel = "model"
	rackLabel  = "rack"
	taintKey   = "reserved"
)

// cpuModel is the model label of a node with no GPU.
const cpuModel = "cpu"

// gpuModel is a group of nodes that are alike.
type gpuModel struct {
	name        string
	gpus, nodes int
	tainted     bool
}

// addNodes deals a model's nodes out to the racks. CPUs are whole, and memory is in GiB.
func (p *plan) addNodes(m gpuModel, racks int) {
	if m.gpus > 0 {
		p.models = append(p.models, m)
	}
	for i := range m.nodes {
		node := judge.Node{
			Name:   fmt.Sprint(m.name, "-", i),
			Labels: map[string]string{modelLabel: m.name, rackLabel: fmt.Sprint("r", p.IntN(racks))},
			Has:    judge.Resources{judge.CPU: 64, judge.Memory: 512, judge.GPU: int64(m.gpus)},
		}
		if m.tainted {
			node.Taints = []string{taintKey}
		}
		p.nodes = append(p.nodes, node)
	}
}

func gpuMember(gpus int) judge.Resources {
	return judge.Resources{judge.CPU: 4 * int64(gpus), judge.Memory: 32 * int64(gpus), judge.GPU: int64(gpus)}
}

// pinTo lets a gang run only on those models.
func pinTo(g *judge.Gang, models ...gpuModel) {
	g.Selector = map[string][]string{}
	for _, m := range models {
		g.Selector[modelLabel] = append(g.Selector[modelLabel], m.name)
		if m.tainted {
			g.Tolerates = []string{taintKey}
		}
	}
}

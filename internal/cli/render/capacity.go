package render

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// Nodes prints a table with a row for each node.
func (p *Printer) Nodes(nodes []query.Node) error {
	rows := [][]string{{"NAME", "CLUSTER", "POOL", "READY", "BOOKED", "LABELS", "TAINTS", "SLURM"}}
	for _, node := range nodes {
		booked := map[string]string{}
		for resource, total := range node.Allocatable {
			booked[resource] = cmp.Or(node.Allocated[resource], "0") + "/" + total
		}
		labels := maps.Clone(node.Labels)
		delete(labels, corev1.LabelHostname)
		taints := node.Taints
		if node.Cordoned {
			taints = append(taints, "cordoned")
		}
		slurm := strings.TrimSuffix(node.SlurmState+": "+node.Note, ": ")
		rows = append(rows, []string{
			node.Name, node.Cluster, node.Pool, strconv.FormatBool(node.Ready),
			keyValues(booked), keyValues(labels), strings.Join(taints, ", "), slurm,
		})
	}
	return p.Table(rows)
}

// Queues prints a table with a row for each queue.
func (p *Printer) Queues(queues []query.Queue) error {
	rows := [][]string{{"NAME", "WEIGHT", "SHARE", "QUEUED", "RUNNING", "BOOKED", "LIMITS"}}
	for _, queue := range queues {
		rows = append(rows, []string{
			queue.Name, fmt.Sprint(queue.Weight), fmt.Sprintf("%.0f%%", 100*queue.Share),
			strconv.Itoa(queue.Queued), strconv.Itoa(queue.Running), keyValues(queue.Allocated), keyValues(queue.Limits),
		})
	}
	return p.Table(rows)
}

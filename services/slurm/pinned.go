package slurm

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	nodestore "github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// pinnedDrain is Slurm's reason for draining a node on which a job found its CPUs taken.
const pinnedDrain = "batch job complete failure"

const burstable = "remove its CPU limit, or lower its CPU request below that, so that it is Burstable"

// noteNodes stores how Slurm has each node, and announces those that are newly pinned or drained.
func (o *owner) noteNodes(ctx context.Context) error {
	if o.nodes.slurm == nil {
		return nil
	}
	inSlurm := map[string]rest.Node{}
	for _, node := range o.nodes.slurm {
		inSlurm[node.Name] = node
	}
	notes := nodestore.NodeNotes{}
	for cluster, inventory := range o.nodes.inventory {
		for i := range inventory {
			name := inventory[i].Name
			node, ok := inSlurm[o.nodes.slurmName(&inventory[i])]
			if !ok {
				continue
			}
			key := nodestore.NoteKey(cluster, name)
			was := o.nodes.notes[key]
			note, kind := noteOn(node, o.nodes.othersOn(cluster, name).Pinning, was.Suspects)
			notes[key] = note
			if kind != "" && note.Message != was.Message {
				if err := o.announce(ctx, kind, events.Node{Name: name, Cluster: cluster, Pool: o.pool, Pods: note.Suspects, Message: note.Message}); err != nil {
					return err
				}
			}
		}
	}
	if equality.Semantic.DeepEqual(notes, o.nodes.notes) {
		return nil
	}
	o.nodes.notes = notes
	return o.nodeStore.SetNodeNotes(ctx, o.pool, notes)
}

// noteOn keeps the last Pods that pinned CPUs as suspects, since they may be gone by
// the time that Slurm drains the node.
func noteOn(node rest.Node, pinned, suspects []string) (note nodestore.NodeNote, kind events.Kind) {
	note = (nodestore.NodeNote{SlurmState: node.State.String(), Suspects: suspects})
	if len(pinned) > 0 {
		note.Suspects = pinned
	}
	pods, resume := strings.Join(note.Suspects, ", "), fmt.Sprintf("scontrol update NodeName=%s State=RESUME", node.Name)
	switch drained := node.State.Has("DRAIN") && strings.Contains(node.Reason, pinnedDrain); {
	case drained && slices.Equal(pinned, note.Suspects) && len(pinned) > 0:
		note.Message = fmt.Sprintf("Slurm drained it with %q, most likely because Pod %s has pinned CPUs; %s, and then run: %s", pinnedDrain, pods, burstable, resume)
	case drained && pods != "":
		note.Message = fmt.Sprintf("Slurm drained it with %q, perhaps because Pod %s had pinned CPUs; that is gone, so run: %s", pinnedDrain, pods, resume)
	case drained:
		note.Message = fmt.Sprintf("Slurm drained it with %q, and no Pod was seen to pin CPUs there; read slurmd's log, and then run: %s", pinnedDrain, resume)
	case len(pinned) > 0:
		note.Message = fmt.Sprintf("Pod %s has pinned CPUs that Slurm still counts; %s", pods, burstable)
		return note, events.NodePinned
	default:
		if node.Reason != "" && node.State.Has("DRAIN", "DOWN", "FAIL") { // it outlasts a resume
			note.Message = "Slurm's reason: " + node.Reason
		}
		return note, ""
	}
	return note, events.NodeDrained
}

func (o *owner) announce(ctx context.Context, kind events.Kind, node events.Node) error {
	now, subject := time.Now().UTC(), ids.Timeless(node.Cluster, node.Name)
	return o.Bus.Announce(ctx, events.Event{
		ID: ids.Of(now, subject, now.String()), Kind: kind, Time: now, Subject: subject, Node: &node,
	})
}

package slurm

import (
	"context"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

func (o *owner) loadNotes(ctx context.Context) (map[plan.NodeID]plan.Note, error) {
	stored, err := o.nodeStore.NodeNotes(ctx, o.Pool)
	if err != nil {
		return nil, err
	}
	notes := map[plan.NodeID]plan.Note{}
	for key, note := range stored {
		cluster, node, _ := strings.Cut(key, "/") // the reverse of nodes.NoteKey
		notes[plan.NodeID{Cluster: cluster, Name: node}] = plan.Note(note)
	}
	return notes, nil
}

func (o *owner) storeNotes(ctx context.Context, notes map[plan.NodeID]plan.Note) error {
	stored := nodes.NodeNotes{}
	for node, note := range notes {
		stored[nodes.NoteKey(node.Cluster, node.Name)] = nodes.NodeNote(note)
	}
	return o.nodeStore.SetNodeNotes(ctx, o.Pool, stored)
}

func (o *owner) announce(ctx context.Context, a plan.Announce) error {
	now := time.Now().UTC()
	subject := ids.Timeless(a.Node.Cluster, a.Node.Name)
	return o.Bus.Announce(ctx, events.Event{
		ID:      ids.Of(now, subject, now.String()),
		Kind:    a.Kind,
		Time:    now,
		Subject: subject,
		Node:    &a.Node,
	})
}

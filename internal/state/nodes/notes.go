package nodes

import (
	"context"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// NodeNotes has the notes on a Slurm pool's nodes, by [NoteKey]. A node that Slurm does not know has no note.
type NodeNotes map[string]NodeNote

// NodeNote describes a node's state in Slurm.
type NodeNote struct {
	SlurmState string `json:"slurmState"`
	Message    string `json:"message,omitempty"`
	// Suspects are the last Pods that were seen to pin CPUs on the node.
	Suspects []string `json:"suspects,omitempty"`
}

// NoteKey identifies a node within a pool.
func NoteKey(cluster, node string) string { return cluster + "/" + node }

func notesKey(pool string) string { return "notes." + pool }

// NodeNotes returns a pool's notes. A pool that does not use Slurm has none.
func (s *Store) NodeNotes(ctx context.Context, pool string) (NodeNotes, error) {
	notes, _, err := kv.Find[NodeNotes](ctx, s.control, notesKey(pool))
	return notes, err
}

// SetNodeNotes replaces all of a pool's notes.
func (s *Store) SetNodeNotes(ctx context.Context, pool string, notes NodeNotes) error {
	_, err := kv.Update(ctx, s.control, notesKey(pool), 0, func(stored *NodeNotes) bool {
		*stored = notes
		return true
	})
	return err
}

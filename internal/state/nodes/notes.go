package nodes

import (
	"context"

	"github.com/muster-scheduler/muster/internal/state/kv"
)

// NodeNotes are a Slurm pool's, by [NoteKey]. A node that Slurm lacks has none.
type NodeNotes map[string]NodeNote

// NodeNote is how Slurm has a node.
type NodeNote struct {
	SlurmState string `json:"slurmState"`
	Message    string `json:"message,omitempty"`
	// Suspects are the last Pods that were seen to pin CPUs on it.
	Suspects []string `json:"suspects,omitempty"`
}

// NoteKey names a node in a pool.
func NoteKey(cluster, node string) string { return cluster + "/" + node }

// NodeNotes is empty for a native pool.
func (s *Store) NodeNotes(ctx context.Context, pool string) (NodeNotes, error) {
	notes, _, err := kv.Find[NodeNotes](ctx, s.control, "notes."+pool)
	return notes, err
}

// SetNodeNotes replaces them all.
func (s *Store) SetNodeNotes(ctx context.Context, pool string, notes NodeNotes) error {
	_, err := kv.Update(ctx, s.control, "notes."+pool, 0, func(stored *NodeNotes) bool {
		*stored = notes
		return true
	})
	return err
}

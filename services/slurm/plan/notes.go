package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

// pinnedDrain is Slurm's reason for draining a node on which a job found its CPUs taken.
const pinnedDrain = "batch job complete failure"

const makeBurstable = "remove its CPU limit, or lower its CPU request below that, so that it is Burstable"

// Note is what muster nodes shows of a node's standing in Slurm.
type Note struct {
	SlurmState string
	Message    string
	// Suspects are the last Pods that were seen to pin CPUs on the node. They are
	// remembered because they may be gone by the time that Slurm drains the node.
	Suspects []string
}

func (n Note) equal(other Note) bool {
	return n.SlurmState == other.SlurmState && n.Message == other.Message && slices.Equal(n.Suspects, other.Suspects)
}

// updateNotes announces the nodes that are newly pinned or drained, and stores the notes if any has changed.
// It does so only in the first pass after [Planner.Refresh] has asked for Slurm's nodes.
func (p *Planner) updateNotes() []Action {
	due := p.notesDue && p.nodes.slurmRead
	p.notesDue = false
	if !due {
		return nil
	}
	notes, actions := p.currentNotes()
	if maps.EqualFunc(notes, p.notes, Note.equal) {
		return actions
	}
	p.notes = notes
	return append(actions, StoreNotes{Notes: notes})
}

// currentNotes has a note on each node that both Slurm and a cluster have.
func (p *Planner) currentNotes() (notes map[NodeID]Note, announcements []Action) {
	inSlurm := map[string]api.Node{}
	for _, node := range p.nodes.slurm {
		inSlurm[node.Name] = node
	}
	notes = map[NodeID]Note{}
	for _, cluster := range p.settings.Clusters {
		for _, node := range p.nodes.inventories[cluster] {
			slurmNode, ok := inSlurm[p.nodes.slurmName(&node)]
			if !ok {
				continue
			}
			id := NodeID{Cluster: cluster, Name: node.Name}
			last := p.notes[id]
			note, kind := noteOn(slurmNode, p.nodes.occupants[id].pinning, last.Suspects)
			notes[id] = note
			if kind != "" && note.Message != last.Message {
				data := events.Node{Name: node.Name, Cluster: cluster, Pool: p.settings.Pool, Pods: note.Suspects, Message: note.Message}
				announcements = append(announcements, Announce{Kind: kind, Node: data})
			}
		}
	}
	return notes, announcements
}

// noteOn takes the Pods that pin CPUs on a node now, and the suspects of its last note.
// It returns the new note, and the kind of event that the note deserves, if any.
func noteOn(node api.Node, pinning, suspects []string) (Note, events.Kind) {
	if len(pinning) > 0 {
		suspects = pinning
	}
	note := Note{SlurmState: node.State.String(), Suspects: suspects}
	if node.State.Has("DRAIN") && strings.Contains(node.Reason, pinnedDrain) {
		note.Message = drainMessage(node, pinning, suspects)
		return note, events.NodeDrained
	}
	if len(pinning) > 0 {
		note.Message = fmt.Sprintf("Pod %s has pinned CPUs that Slurm still counts; %s", strings.Join(pinning, ", "), makeBurstable)
		return note, events.NodePinned
	}
	if node.Reason != "" && node.State.Has("DRAIN", "DOWN", "FAIL") { // Slurm keeps the reason after the node is resumed
		note.Message = "Slurm's reason: " + node.Reason
	}
	return note, ""
}

func drainMessage(node api.Node, pinning, suspects []string) string {
	drained := fmt.Sprintf("Slurm drained it with %q", pinnedDrain)
	resume := fmt.Sprintf("scontrol update NodeName=%s State=RESUME", node.Name)
	pods := strings.Join(suspects, ", ")
	switch {
	case len(pinning) > 0:
		return fmt.Sprintf("%s, most likely because Pod %s has pinned CPUs; %s, and then run: %s", drained, pods, makeBurstable, resume)
	case len(suspects) > 0:
		return fmt.Sprintf("%s, perhaps because Pod %s had pinned CPUs; that is gone, so run: %s", drained, pods, resume)
	default:
		return fmt.Sprintf("%s, and no Pod was seen to pin CPUs there; read slurmd's log, and then run: %s", drained, resume)
	}
}

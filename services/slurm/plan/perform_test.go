package plan_test

import (
	"errors"
	"fmt"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/services/slurm/api"
	"github.com/muster-scheduler/muster/services/slurm/plan"
)

// perform carries out an action, and prints it.
func (s *scenario) perform(action plan.Action) plan.Outcome {
	switch a := action.(type) {
	case plan.Call:
		return s.call(a)
	case plan.ListMembers:
		if s.trace {
			s.printf("ask cluster %s for the members on %s", a.Cluster, strings.Join(a.Nodes, " "))
		}
		return s.listMembers(a.Nodes)
	case plan.Apply:
		s.applyForPlanner(s.gang(a.Gang.ID), a.Input)
	case plan.Explain:
		s.waits[a.Gang.ID] = a.Wait
	case plan.Announce:
		s.printf("announce %s of %s: %s", a.Kind, a.Node.Name, a.Node.Message)
	case plan.StoreNotes:
		s.storeNotes(a.Notes)
	case plan.Log:
		s.printf("log: %s%s", a.Message, describeAttrs(a.Attrs))
	default:
		s.t.Fatalf("unknown action %T", action)
	}
	return plan.Outcome{}
}

func (s *scenario) call(call plan.Call) plan.Outcome {
	outcome := s.slurm.answer(call)
	if _, isWrite := call.(plan.Write); isWrite || s.trace {
		s.printf("%s%s", describeCall(call), describeOutcome(outcome))
	}
	if errors.Is(outcome.Err, errCrash) {
		s.planner = nil
	}
	return outcome
}

// storeNotes prints the notes that have changed.
func (s *scenario) storeNotes(notes map[plan.NodeID]plan.Note) {
	for _, node := range s.nodes {
		id := plan.NodeID{Cluster: "c", Name: node.Name}
		note, last := notes[id], s.notes[id]
		if note.SlurmState != last.SlurmState || note.Message != last.Message {
			s.printf("%s", strings.TrimSpace(fmt.Sprintf("note on %s: %s %s", node.Name, note.SlurmState, note.Message)))
		}
	}
	s.notes = notes
}

func describeCall(call plan.Call) string {
	switch c := call.(type) {
	case plan.ReadNodes:
		return "read nodes"
	case plan.ReadStates:
		return "read states"
	case plan.ListJobs:
		return "list jobs"
	case plan.ReadJob:
		return fmt.Sprint("read job ", c.Job)
	case plan.Submit:
		return describeSubmit(c)
	case plan.Exclude:
		return fmt.Sprintf("update job %d to exclude %v", c.Job, c.Nodes)
	case plan.Signal:
		return fmt.Sprintf("release job %d with %s", c.Job, c.Signal)
	case plan.Cancel:
		return fmt.Sprint("cancel job ", c.Job)
	}
	return fmt.Sprintf("%T", call)
}

func describeSubmit(submit plan.Submit) string {
	request := submit.Request
	what := "a job"
	if request.Hold {
		what = "a held probe"
	}
	submitter := submit.As
	if submitter == "" {
		submitter = "the token"
	}
	text := fmt.Sprintf("submit %s for %s as %s, nodes=%d", what, strings.TrimPrefix(request.Comment, "q/"), submitter, request.MinNodes)
	for _, field := range []struct{ name, value string }{
		{"user", request.User},
		{"group", request.Group},
		{"partition", request.Partition},
		{"qos", request.QoS},
		{"reservation", request.Reservation},
		{"priority", describeNumber(request.Priority)},
		{"required", strings.Join(request.RequiredNodes, ",")},
		{"excluded", strings.Join(request.ExcludedNodes, ",")},
	} {
		if field.value != "" {
			text += " " + field.name + "=" + field.value
		}
	}
	return text
}

func describeNumber(n api.Number) string {
	if !n.Set {
		return ""
	}
	return fmt.Sprint(n.Number)
}

func describeOutcome(outcome plan.Outcome) string {
	switch {
	case outcome.Err != nil:
		return " -> " + outcome.Err.Error()
	case outcome.JobID != 0:
		return fmt.Sprint(" -> job ", outcome.JobID)
	}
	return ""
}

func describeInput(input gang.Input) string {
	switch in := input.(type) {
	case gang.Allocate:
		if in.Job == 0 {
			return "has no job"
		}
		return fmt.Sprint("has job ", in.Job)
	case gang.Place:
		var nodes []string
		for _, slot := range in.Slots {
			nodes = append(nodes, slot.Node)
		}
		return "is placed on " + strings.Join(nodes, " ")
	case gang.PlaceJoiners:
		nodes := map[string]string{}
		for pod, slot := range in.Slots {
			nodes[pod] = slot.Node
		}
		return "is joined by " + strings.TrimPrefix(fmt.Sprint(nodes), "map")
	case gang.Wait:
		return fmt.Sprintf("waits, %s: %s", in.Reason, in.Message)
	case gang.Revoke:
		return fmt.Sprintf("is revoked, %s: %s", in.Reason, in.Message)
	case gang.LoseAllocation:
		return "loses its job: " + in.Message
	}
	return fmt.Sprintf("%#v", input)
}

// describeAttrs leaves out a job's name, which is long and is tested apart.
func describeAttrs(attrs []any) string {
	var text strings.Builder
	for i := 0; i < len(attrs); i += 2 {
		if attrs[i] != "name" {
			fmt.Fprintf(&text, "; %s=%v", attrs[i], attrs[i+1])
		}
	}
	return text.String()
}

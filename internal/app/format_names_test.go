package app_test

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/store"
)

// namesInFixture has the names that the stored structs had when their fields were listed. The list is never
// written again, so a struct that moves or is renamed is still checked under its first name.
var namesInFixture = map[reflect.Type]string{
	reflect.TypeFor[advice.Open]():             "advice.Open",
	reflect.TypeFor[advice.Topic]():            "advice.Topic",
	reflect.TypeFor[gang.Adoption]():           "gang.Adoption",
	reflect.TypeFor[gang.Allocation]():         "gang.Allocation",
	reflect.TypeFor[gang.Candidate]():          "gang.Candidate",
	reflect.TypeFor[gang.Change]():             "gang.Change",
	reflect.TypeFor[gang.Demand]():             "gang.Demand",
	reflect.TypeFor[gang.Event]():              "gang.Event",
	reflect.TypeFor[gang.Expire]():             "gang.Expire",
	reflect.TypeFor[gang.Group]():              "gang.Group",
	reflect.TypeFor[gang.HostPort]():           "gang.HostPort",
	reflect.TypeFor[gang.Ingress]():            "gang.Ingress",
	reflect.TypeFor[gang.Leader]():             "gang.Leader",
	reflect.TypeFor[gang.Member]():             "gang.Member",
	reflect.TypeFor[gang.Needs]():              "gang.Needs",
	reflect.TypeFor[gang.Piece]():              "gang.Piece",
	reflect.TypeFor[gang.Place]():              "gang.Place",
	reflect.TypeFor[gang.Placeholder]():        "gang.Placeholder",
	reflect.TypeFor[gang.Pod]():                "gang.Pod",
	reflect.TypeFor[gang.PodTerm]():            "gang.PodTerm",
	reflect.TypeFor[gang.Preempt]():            "gang.Preempt",
	reflect.TypeFor[gang.PriorityClass]():      "gang.PriorityClass",
	reflect.TypeFor[gang.Record]():             "gang.Record",
	reflect.TypeFor[gang.Ref]():                "gang.Ref",
	reflect.TypeFor[gang.Report]():             "gang.Report",
	reflect.TypeFor[gang.Role]():               "gang.Role",
	reflect.TypeFor[gang.Roster]():             "gang.Roster",
	reflect.TypeFor[gang.Run]():                "gang.Run",
	reflect.TypeFor[gang.Seat]():               "gang.Seat",
	reflect.TypeFor[gang.Service]():            "gang.Service",
	reflect.TypeFor[gang.Slot]():               "gang.Slot",
	reflect.TypeFor[gang.Spec]():               "gang.Spec",
	reflect.TypeFor[gang.Spread]():             "gang.Spread",
	reflect.TypeFor[gang.Status]():             "gang.Status",
	reflect.TypeFor[gang.Template]():           "gang.Template",
	reflect.TypeFor[gang.Topology]():           "gang.Topology",
	reflect.TypeFor[gang.Wait]():               "gang.Wait",
	reflect.TypeFor[placement.Budget]():        "placement.Budget",
	reflect.TypeFor[placement.Claim]():         "placement.Claim",
	reflect.TypeFor[placement.Node]():          "placement.Node",
	reflect.TypeFor[placement.Occupant]():      "placement.Occupant",
	reflect.TypeFor[placement.Victim]():        "placement.Victim",
	reflect.TypeFor[store.Adoption]():          "store.Adoption",
	reflect.TypeFor[store.Advised]():           "store.Advised",
	reflect.TypeFor[store.Decision]():          "store.Decision",
	reflect.TypeFor[store.Inventory]():         "store.Inventory",
	reflect.TypeFor[store.NodeNote]():          "store.NodeNote",
	reflect.TypeFor[store.PieceDecision]():     "store.PieceDecision",
	reflect.TypeFor[store.Plan]():              "store.Plan",
	reflect.TypeFor[store.Ticket]():            "store.Ticket",
	reflect.TypeFor[store.Watch]():             "store.Watch",
	reflect.TypeFor[work.Input[gang.Expire]](): "work.Input",
	reflect.TypeFor[work.NodeChange]():         "work.NodeChange",
	reflect.TypeFor[work.RosterNews]():         "work.RosterNews",
	reflect.TypeFor[work.Submission]():         "work.Submission",
}

func nameInFixture(t reflect.Type) string {
	name := cmp.Or(namesInFixture[t], t.String())
	withoutTypeArguments, _, _ := strings.Cut(name, "[")
	return withoutTypeArguments
}

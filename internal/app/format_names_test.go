package app_test

import (
	"cmp"
	"reflect"
	"strings"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/core/placement"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/services/advise"
	"github.com/muster-scheduler/muster/services/gateway"
	"github.com/muster-scheduler/muster/services/place"
)

// namesInFixture has the names that the stored structs had when their fields were listed. The list is never
// written again, so a struct that moves or is renamed is still checked under its first name.
var namesInFixture = map[reflect.Type]string{
	reflect.TypeFor[advice.OpenItem]():           "advice.Open",
	reflect.TypeFor[advice.Topic]():              "advice.Topic",
	reflect.TypeFor[gang.Adoption]():             "gang.Adoption",
	reflect.TypeFor[gang.Allocation]():           "gang.Allocation",
	reflect.TypeFor[gang.RosterPod]():            "gang.Candidate",
	reflect.TypeFor[gang.Change]():               "gang.Change",
	reflect.TypeFor[gang.Demand]():               "gang.Demand",
	reflect.TypeFor[gang.Event]():                "gang.Event",
	reflect.TypeFor[gang.Expire]():               "gang.Expire",
	reflect.TypeFor[model.Group]():               "gang.Group",
	reflect.TypeFor[model.HostPort]():            "gang.HostPort",
	reflect.TypeFor[model.Ingress]():             "gang.Ingress",
	reflect.TypeFor[gang.Leader]():               "gang.Leader",
	reflect.TypeFor[gang.Member]():               "gang.Member",
	reflect.TypeFor[model.Needs]():               "gang.Needs",
	reflect.TypeFor[model.Piece]():               "gang.Piece",
	reflect.TypeFor[gang.Place]():                "gang.Place",
	reflect.TypeFor[model.Placeholder]():         "gang.Placeholder",
	reflect.TypeFor[gang.Pod]():                  "gang.Pod",
	reflect.TypeFor[model.PodTerm]():             "gang.PodTerm",
	reflect.TypeFor[gang.Preempt]():              "gang.Preempt",
	reflect.TypeFor[model.PriorityClass]():       "gang.PriorityClass",
	reflect.TypeFor[gang.Record]():               "gang.Record",
	reflect.TypeFor[gang.Ref]():                  "gang.Ref",
	reflect.TypeFor[gang.Report]():               "gang.Report",
	reflect.TypeFor[model.Role]():                "gang.Role",
	reflect.TypeFor[gang.Roster]():               "gang.Roster",
	reflect.TypeFor[gang.Run]():                  "gang.Run",
	reflect.TypeFor[gang.PlaceJoiners]():         "gang.Seat",
	reflect.TypeFor[model.Service]():             "gang.Service",
	reflect.TypeFor[gang.Slot]():                 "gang.Slot",
	reflect.TypeFor[model.Spec]():                "gang.Spec",
	reflect.TypeFor[model.Spread]():              "gang.Spread",
	reflect.TypeFor[gang.Status]():               "gang.Status",
	reflect.TypeFor[model.Template]():            "gang.Template",
	reflect.TypeFor[model.Topology]():            "gang.Topology",
	reflect.TypeFor[gang.Wait]():                 "gang.Wait",
	reflect.TypeFor[model.Budget]():              "placement.Budget",
	reflect.TypeFor[placement.Nomination]():      "placement.Claim",
	reflect.TypeFor[model.Node]():                "placement.Node",
	reflect.TypeFor[model.Occupant]():            "placement.Occupant",
	reflect.TypeFor[gang.Victim]():               "placement.Victim",
	reflect.TypeFor[intake.Adoption]():           "store.Adoption",
	reflect.TypeFor[advise.PublishedAdvice]():    "store.Advised",
	reflect.TypeFor[intake.Decision]():           "store.Decision",
	reflect.TypeFor[nodes.Inventory]():           "store.Inventory",
	reflect.TypeFor[nodes.NodeNote]():            "store.NodeNote",
	reflect.TypeFor[intake.PieceDecision]():      "store.PieceDecision",
	reflect.TypeFor[place.Plan]():                "store.Plan",
	reflect.TypeFor[intake.Ticket]():             "store.Ticket",
	reflect.TypeFor[gateway.Watch]():             "store.Watch",
	reflect.TypeFor[gang.Command[gang.Expire]](): "work.Input",
	reflect.TypeFor[nodes.Change]():              "work.NodeChange",
	reflect.TypeFor[work.RosterMessage]():        "work.RosterNews",
	reflect.TypeFor[submissions.Checked]():       "work.Submission",
}

func nameInFixture(t reflect.Type) string {
	name := cmp.Or(namesInFixture[t], t.String())
	withoutTypeArguments, _, _ := strings.Cut(name, "[")
	return withoutTypeArguments
}

package app_test

import (
	"cmp"
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/cluster/simulated"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/protocol/work"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/intake"
	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/state/nodes"
	"github.com/muster-scheduler/muster/internal/state/submissions"
	"github.com/muster-scheduler/muster/internal/testkit"
	"github.com/muster-scheduler/muster/services/advise"
	"github.com/muster-scheduler/muster/services/gateway"
	"github.com/muster-scheduler/muster/services/place"
)

var regenerate = flag.Bool("regenerate", false, "write the fixture of the present stored format anew")

const (
	module        = "github.com/muster-scheduler/muster/"
	fixture       = "testdata/format-1.jsonl"
	fixtureFields = "testdata/format-1.fields"
)

// storedTypes are those of values and of work, by the pattern of their subjects.
var storedTypes = map[string]reflect.Type{
	"$KV.MUSTER_GANGS.gang.*": reflect.TypeFor[struct {
		gang.Record
		RolesAt string `json:"rolesAt,omitempty"`
	}](),
	"$KV.MUSTER_GANGS.roles.*":        reflect.TypeFor[[]model.Role](),
	"$KV.MUSTER_GANGS.ended.*":        reflect.TypeFor[struct{}](),
	"$KV.MUSTER_FINISHED.gang.*":      reflect.TypeFor[gang.Record](),
	"$KV.MUSTER_INTAKE.decision.*":    reflect.TypeFor[intake.Decision](),
	"$KV.MUSTER_INTAKE.event.*":       reflect.TypeFor[intake.Ticket](),
	"$KV.MUSTER_INTAKE.client.*":      reflect.TypeFor[intake.Ticket](),
	"$KV.MUSTER_INTAKE.name.*":        reflect.TypeFor[intake.Ticket](),
	"$KV.MUSTER_INTAKE.adoption.*":    reflect.TypeFor[intake.Adoption](),
	"$KV.MUSTER_INTAKE.parked.*":      reflect.TypeFor[[]model.Piece](),
	"$KV.MUSTER_INTAKE.watches.*":     reflect.TypeFor[gateway.Watches](),
	"$KV.MUSTER_CONTROL.plan.*":       reflect.TypeFor[place.Plan](),
	"$KV.MUSTER_CONTROL.nodes.*":      reflect.TypeFor[nodes.Inventory](),
	"$KV.MUSTER_CONTROL.occupants.*":  reflect.TypeFor[nodes.Occupants](),
	"$KV.MUSTER_CONTROL.notes.*":      reflect.TypeFor[nodes.NodeNotes](),
	"$KV.MUSTER_CONTROL.advice":       reflect.TypeFor[advise.PublishedAdvice](),
	"$KV.MUSTER_CONTROL.home.*":       reflect.TypeFor[string](),
	"$KV.MUSTER_CONTROL.installation": reflect.TypeFor[string](),
	"$KV.MUSTER_SIMULATED.down.*":     reflect.TypeFor[[]string](),
	"muster.checked.*":                reflect.TypeFor[submissions.Checked](),
	"muster.work.assemble.deadline.*": reflect.TypeFor[gang.Command[gang.Expire]](),
	"muster.work.assemble.roster.*":   reflect.TypeFor[work.RosterMessage](),
	"muster.work.place.nodes.*":       reflect.TypeFor[nodes.Change](),
	"muster.work.preempt.victims.*":   reflect.TypeFor[[]gang.Victim](),
	"muster.work.failure.report.*":    reflect.TypeFor[gang.Command[gang.Report]](),
	"muster.work.failure.deadline.*":  reflect.TypeFor[gang.Command[gang.Expire]](),
	"muster.timer.*":                  reflect.TypeFor[gang.Command[gang.Expire]](),
	"muster.events.*":                 reflect.TypeFor[events.Event](),
	"muster.preempt.*":                reflect.TypeFor[events.Preemption](),
	// These have types that are private, or none. Other checks read them.
	"$KV.MUSTER_CONTROL.lease.*": nil, "$KV.MUSTER_SIMULATED.ran.*": nil, "$KV.*.chunk.*": nil,
	"muster.dead.*": nil, "muster.submit.*": nil, "muster.upload.*": nil, "muster.cancel.*": nil,
}

// A failure here means that a store which an earlier release wrote would be misread.
// Once a format is released, its fixture is never regenerated.
func TestStoredFormat(t *testing.T) {
	if *regenerate {
		require.Equal(t, 1, bus.Format, "a new format needs a fixture of its own, beside this one")
		p := newPipeline(t, fixtureConfig)
		makeScene(p, func() { assert.NoError(t, os.WriteFile(fixture, p.dump(), 0o644)) })
		require.NoError(t, os.WriteFile(fixtureFields, []byte(strings.Join(storedFields(), "")), 0o644))
	} else {
		t.Parallel()
	}
	t.Run("no field is gone", noFieldIsGone)
	t.Run("values are written as they were read", valuesAreWrittenAsRead)
	t.Run("gangs go on to their ends", fixtureGangsEnd)
}

// storedFields has a line for each field of our own stored structs, set in the fixture or not.
func storedFields() []string {
	fields := fieldLister{seen: sets.New(reflect.TypeFor[events.Event]()), lines: sets.New[string]()}
	fields.add(reflect.TypeFor[model.Template]())
	for _, t := range storedTypes {
		fields.add(t)
	}
	return sets.List(fields.lines)
}

type fieldLister struct {
	seen  sets.Set[reflect.Type]
	lines sets.Set[string]
}

func (l fieldLister) add(t reflect.Type) {
	if t == nil || l.seen.Has(t) {
		return
	}
	l.seen.Insert(t)
	switch t.Kind() {
	case reflect.Slice, reflect.Map, reflect.Pointer:
		l.add(t.Elem())
	case reflect.Struct:
		if t.Name() == "" || strings.HasPrefix(t.PkgPath(), module) {
			l.addFieldsOf(t)
		}
	}
}

func (l fieldLister) addFieldsOf(t reflect.Type) {
	for f := range t.Fields() {
		name, _, _ := strings.Cut(f.Tag.Get("json"), ",")
		if !f.IsExported() || name == "-" {
			continue
		}
		if t.Name() != "" {
			l.lines.Insert(fmt.Sprintln(nameInFixture(t), cmp.Or(name, f.Name), f.Type.Kind()))
		}
		l.add(f.Type)
	}
}

func noFieldIsGone(t *testing.T) {
	text, err := os.ReadFile(fixtureFields)
	require.NoError(t, err)
	require.NotEmpty(t, text)
	now := storedFields()
	for field := range strings.Lines(string(text)) {
		assert.True(t, slices.Contains(now, field), "gone: %s", field)
	}
}

// value reads a key as the store does, chunks and all.
func (p *pipeline) value(subject string) (value json.RawMessage) {
	tokens := strings.SplitN(subject, ".", 3)
	bucket, err := kv.Attach(p.ctx(), p.js, tokens[1])
	require.NoError(p, err)
	_, err = bucket.Get(p.ctx(), tokens[2], &value)
	require.NoError(p, err, subject)
	return value
}

func valuesAreWrittenAsRead(t *testing.T) {
	p := newPipeline(t, fixtureConfig)
	messages := slices.DeleteFunc(p.load(fixture, 0), func(m *nats.Msg) bool { return m.Header.Get("KV-Operation") != "" })
	bodies, unseen := map[string][]byte{}, maps.Clone(storedTypes)
	for _, m := range messages {
		var known string
		for pattern := range storedTypes {
			if match, _ := path.Match(pattern, m.Subject); match {
				known = pattern
			}
		}
		require.NotEmpty(t, known, "%s has no type", m.Subject)
		delete(unseen, known)
		bodies[m.Subject] = m.Data
		if storedTypes[known] == nil {
			continue
		}
		body, err := json.RawMessage(m.Data), error(nil)
		if strings.HasPrefix(known, "$KV.") {
			body = p.value(m.Subject)
		} else if known != "muster.events.*" && known != "muster.preempt.*" {
			body, err = bus.Topic[json.RawMessage]("").Decode(bus.Message{Body: body})
			require.NoError(t, err, m.Subject)
		}
		v := reflect.New(storedTypes[known]).Interface()
		require.NoError(t, json.Unmarshal(body, v), m.Subject)
		again, err := json.Marshal(v)
		require.NoError(t, err)
		assert.JSONEq(t, string(body), string(again), m.Subject)
	}
	assert.Empty(t, unseen, "the fixture has one of each")
	p.rewritePrivateValues(bodies)
}

// rewritePrivateValues has the owners of private types read and write them.
func (p *pipeline) rewritePrivateValues(before map[string][]byte) {
	const plan, lease = "$KV.MUSTER_CONTROL.plan.unowned", "$KV.MUSTER_CONTROL.lease.place.unowned"
	ctx, b := p.ctx(), p.bus()
	s, err := app.OpenState(ctx, b)
	require.NoError(p, err)
	_, err = s.Leases.Fence(ctx, "unowned", new(place.Plan))
	require.NoError(p, err)
	assert.JSONEq(p, strings.Replace(string(before[plan]), `"epoch":1`, `"epoch":2`, 1), string(p.value(plan)))
	require.NoError(p, s.Leases.Own(ctx, "place", "unowned", "fixture", func(context.Context) error {
		assert.JSONEq(p, string(before[lease]), string(p.value(lease)))
		return nil
	}))

	sim, err := simulated.Open(ctx, b, "sim", p.config.Clusters[0].Simulated, s.Gangs.LiveGangs)
	require.NoError(p, err)
	for subject, old := range before {
		if name, ok := strings.CutPrefix(subject, "$KV.MUSTER_SIMULATED.ran.sim."); ok {
			attempt, _ := cluster.ParseAttempt(name)
			_, err := sim.Stop(ctx, attempt, []cluster.Handle{{Rank: 9}})
			require.NoError(p, err)
			assert.Contains(p, string(p.value(subject)), strings.TrimSuffix(string(old), "}")+`,"9":`)
		}
	}

	letter, err := p.letters().Next(ctx, 1)
	require.NoError(p, err)
	m, err := p.letters().Message(ctx, letter)
	require.NoError(p, err)
	assert.Equal(p, []string{bus.Requests, "preempt", m.Subject, "{"}, []string{letter.Stream, letter.Consumer, letter.Subject, string(m.Body)})
	assert.True(p, m.Seq > 0 && !m.Stored.IsZero() && letter.Size == 1 && letter.Error != "", "%+v %+v", letter, m)
}

func fixtureGangsEnd(t *testing.T) {
	p := newPipeline(t, fixtureConfig)
	p.load(fixture, fixtureAge)
	p.serve("gateway")
	states := func() map[string]events.State {
		states := map[string]events.State{}
		for _, g := range ask(p, query.List, query.ListRequest{States: events.States()}).Items {
			states[g.Name] = g.State
		}
		return states
	}
	require.Equal(t, map[string]events.State{
		"finished": "succeeded", "crashed": "failed", "halves": "waiting", "late": "waiting", "withdrawn": "waiting",
		"queued": "queued", "placed": "placed",
		"binding": "binding", "running": "running", "victim": "running", "job": "running", "slurm": "running", "stopping": "stopping",
	}, states())

	p.serve(app.Services()...)
	named := func(name string) string { return ask(p, query.Get, query.GangRequest{Name: name}).ID }
	again := p.verdict(short("finished", 1, 1, "clientId: once"))
	assert.True(t, again.Duplicate)
	assert.Equal(t, named("finished"), again.Gangs[0].ID)
	assert.Equal(t, events.ReasonAssemblyTimeout, p.await(named("late"), events.Failed).Gang.Reason)
	assert.Equal(t, events.ReasonPreempted, p.await(named("victim"), events.Failed).Gang.Reason)
	assert.Equal(t, "42", p.await(named("slurm"), events.Succeeded).Gang.SlurmJobID)
	assert.Equal(t, events.StateQueued, states()["queued"], "the running gang still has its room")
	p.cancel(named("running"))
	testkit.Until(t, "every gang has ended", func() bool {
		now := states()
		return len(now) == 16 && !slices.ContainsFunc(slices.Collect(maps.Values(now)), func(s events.State) bool { return !s.Final() })
	})
	for kind, names := range map[events.Kind][]string{
		events.Succeeded: {"halves", "queued", "placed", "binding", "parked", "checked", "uploaded", "job"},
		events.Cancelled: {"withdrawn", "stopping"},
	} {
		for _, name := range names {
			assert.EqualValues(t, kind, states()[name], name)
			p.await(named(name), kind)
		}
	}
	p.deadLetters = 1
	p.check()
}

package load

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/nats-io/nats.go"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/history"
)

const source = "/muster/loadtest"

// file is a job file, ready to publish. Each is safe to publish again: it is a
// CloudEvent with an id, or bare with a clientId.
type file struct {
	history.Submission
	header nats.Header
	body   []byte
}

// short writes the short form. With a ledger, the members are real processes.
func (m *mix) short(queue string, g *history.Gang, ledger string) file {
	bare := m.chance(30)
	text := fmt.Appendf(nil, "name: %s\npool: %q\npriorityClass: %q\nonMemberFailure: %s\nonPreemption: %s\n",
		g.Name, g.Pool, g.Class, g.OnMemberFailure, g.OnPreemption)
	if g.OnMemberFailure == "restart-gang" {
		text = fmt.Appendf(text, "maxRestarts: %d\n", g.MaxRestarts)
	}
	if g.TimeLimit > 0 {
		text = fmt.Appendf(text, "timeLimit: %s\n", g.TimeLimit)
	}
	if bare {
		text = fmt.Appendf(text, "clientId: %s\n", g.Name)
	}
	text = append(text, "roles:\n"...)
	for i, role := range g.Roles {
		text = fmt.Appendf(text, "  - name: r%d\n    count: %d\n    min: %d\n    resources: %s\n    annotations: {%s}\n",
			i, role.Count, role.Min, requests(role.Needs), fate(role))
		if ledger != "" {
			command := []string{"sh", "-c", history.LedgerScript, "member", ledger, fmt.Sprintf("%.3f", role.Duration.Seconds()), strconv.Itoa(role.ExitCode)}
			list, _ := json.Marshal(command) // strings always can be
			// Muster reads $$ as $, and expands nothing in what results.
			text = fmt.Appendf(text, "    command: %s\n", strings.ReplaceAll(string(list), "$", "$$"))
		}
	}
	return m.wrap(history.Submission{Queue: queue, Key: g.Name, Gang: g, Brings: g.Size()}, text, bare)
}

// armada writes count members, from the rank first, in Armada's form.
func (m *mix) armada(queue string, g *history.Gang, first, count int) file {
	bare := m.chance(30)
	shared := fmt.Sprintf(`armadaproject.io/gangId: %s, armadaproject.io/gangCardinality: "%d", muster.dev/pool: %q, muster.dev/on-member-failure: %s, muster.dev/on-preemption: %s`,
		g.Name, g.Size(), g.Pool, g.OnMemberFailure, g.OnPreemption)
	if g.OnMemberFailure == "restart-gang" {
		shared += fmt.Sprintf(`, muster.dev/max-restarts: "%d"`, g.MaxRestarts)
	}
	text := fmt.Appendf(nil, "queue: %q\njobSetId: %s\njobs:\n", queue, m.prefix)
	for rank := first; rank < first+count; rank++ {
		role := g.Role(rank)
		text = fmt.Appendf(text, "  - annotations: {%s, %s}\n    podSpec: {priorityClassName: %q, containers: [{name: main, image: none, resources: {requests: %s, limits: %[4]s}}]}\n",
			shared, fate(*role), g.Class, requests(role.Needs))
		if bare {
			text = fmt.Appendf(text, "    clientId: %s.%d\n", g.Name, rank)
		}
	}
	return m.wrap(history.Submission{Queue: queue, Key: fmt.Sprintf("%s.%d", g.Name, first), Gang: g, Brings: count}, text, bare)
}

func (m *mix) invalid(queue, name string) file {
	text := pick(m,
		"roles: [{count: 2}]\ncolour: red\n",
		"roles: [{count: 2, min: 3}]\n",
		"roles: [{resources: {cpu: lots}}]\n",
		"priorityClass: no-such-class\nroles: [{count: 1}]\n",
		"jobs: [{podSpec: {containers: []}}]\n",
		"roles: [{count: 1\n",
	)
	return m.wrap(history.Submission{Queue: queue, Key: name}, []byte(text), m.chance(30))
}

func (m *mix) wrap(s history.Submission, text []byte, bare bool) file {
	switch {
	case bare:
		return file{Submission: s, body: text}
	case m.chance(30):
		return file{s, nats.Header{"ce-specversion": {"1.0"}, "ce-type": {events.SubmissionType}, "ce-source": {source}, "ce-id": {s.Key}}, text}
	}
	body, _ := events.Submission{Source: source, ID: s.Key, File: text}.Encode() // it fails only without a source or an id
	return file{s, nats.Header{"Content-Type": {events.ContentType}}, body}
}

func requests(needs history.Resources) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(needs)) {
		fields = append(fields, fmt.Sprintf("%q: %q", name, resource.NewMilliQuantity(needs[name], resource.DecimalSI)))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

func fate(role history.Role) string {
	return fmt.Sprintf(`muster.dev/simulated-duration: %s, muster.dev/simulated-exit-code: "%d"`, role.Duration, role.ExitCode)
}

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
	"github.com/muster-scheduler/muster/internal/wire"
	"github.com/muster-scheduler/muster/loadtest/history"
)

const (
	cloudEventSource = "/muster/loadtest"
	// barePercent of the files are published bare, which means with no CloudEvent around them.
	barePercent = 30
	// binaryModePercent of the CloudEvents have their attributes in headers. The others are JSON envelopes.
	binaryModePercent = 30
)

// jobFile is a job file that is ready to publish. It is safe to publish again, because Muster
// recognises a duplicate by the CloudEvent's id or, for a bare file, by the clientId in the file.
type jobFile struct {
	// submission describes the file for the history. It has no times and no sequence yet.
	submission history.Submission
	header     nats.Header
	body       []byte
}

// shortFormFile writes the gang in the short form. With a ledger's path, the members are real processes.
func (m *mix) shortFormFile(queue string, gang *history.Gang, ledgerPath string) jobFile {
	bare := m.drawChance(barePercent)
	text := fmt.Appendf(nil, "name: %s\npool: %q\npriorityClass: %q\nonMemberFailure: %s\nonPreemption: %s\n",
		gang.Name, gang.Pool, gang.Class, gang.OnMemberFailure, gang.OnPreemption)
	if gang.OnMemberFailure == history.RestartGang {
		text = fmt.Appendf(text, "maxRestarts: %d\n", gang.MaxRestarts)
	}
	if gang.TimeLimit > 0 {
		text = fmt.Appendf(text, "timeLimit: %s\n", gang.TimeLimit)
	}
	if bare {
		text = fmt.Appendf(text, "clientId: %s\n", gang.Name)
	}
	text = append(text, "roles:\n"...)
	for i, role := range gang.Roles {
		text = fmt.Appendf(text, "  - name: r%d\n    image: none\n    count: %d\n    min: %d\n    resources: %s\n    annotations: {%s}\n",
			i, role.Count, role.Min, formatRequests(role.Requests), simulationAnnotations(role))
		if ledgerPath != "" {
			text = fmt.Appendf(text, "    command: %s\n", ledgerCommand(role, ledgerPath))
		}
	}

	submission := history.Submission{Queue: queue, Key: gang.Name, Gang: gang, Members: gang.Size()}
	if bare {
		return jobFile{submission: submission, body: text}
	}
	return m.wrapInCloudEvent(submission, text)
}

// ledgerCommand returns the command of a local member, as a YAML list.
func ledgerCommand(role history.Role, ledgerPath string) string {
	seconds := fmt.Sprintf("%.3f", role.Duration.Seconds())
	command := []string{"sh", "-c", history.LedgerScript, "member", ledgerPath, seconds, strconv.Itoa(role.ExitCode)}
	list, _ := json.Marshal(command) // Encoding strings cannot fail.
	// Muster reads $$ as $, and expands nothing in the result.
	return strings.ReplaceAll(string(list), "$", "$$")
}

// armadaFile writes count of the gang's members, beginning at firstRank, in Armada's form.
func (m *mix) armadaFile(queue string, gang *history.Gang, firstRank, count int) jobFile {
	bare := m.drawChance(barePercent)
	text := fmt.Appendf(nil, "queue: %q\njobSetId: %s\njobs:\n", queue, m.prefix)
	for rank := firstRank; rank < firstRank+count; rank++ {
		role := gang.Role(rank)
		container := fmt.Sprintf("{name: main, image: none, resources: {requests: %s, limits: %s}}",
			formatRequests(role.Requests), formatRequests(limitsFor(role.Requests)))
		text = fmt.Appendf(text, "  - annotations: {%s, %s}\n", armadaAnnotations(gang), simulationAnnotations(*role))
		text = fmt.Appendf(text, "    podSpec: {priorityClassName: %q, containers: [%s]}\n", gang.Class, container)
		if bare {
			text = fmt.Appendf(text, "    clientId: %s.%d\n", gang.Name, rank)
		}
	}

	submission := history.Submission{Queue: queue, Key: fmt.Sprintf("%s.%d", gang.Name, firstRank), Gang: gang, Members: count}
	if bare {
		return jobFile{submission: submission, body: text}
	}
	return m.wrapInCloudEvent(submission, text)
}

func armadaAnnotations(gang *history.Gang) string {
	annotations := []string{
		"armadaproject.io/gangId: " + gang.Name,
		fmt.Sprintf(`armadaproject.io/gangCardinality: "%d"`, gang.Size()),
		fmt.Sprintf("muster.dev/pool: %q", gang.Pool),
		"muster.dev/on-member-failure: " + gang.OnMemberFailure,
		"muster.dev/on-preemption: " + gang.OnPreemption,
	}
	if gang.OnMemberFailure == history.RestartGang {
		annotations = append(annotations, fmt.Sprintf(`muster.dev/max-restarts: "%d"`, gang.MaxRestarts))
	}
	return strings.Join(annotations, ", ")
}

// invalidTexts are job files that Muster must reject, each for a different reason.
var invalidTexts = []string{
	"roles: [{count: 2}]\ncolour: red\n",
	"roles: [{count: 2, min: 3}]\n",
	"roles: [{resources: {cpu: lots}}]\n",
	"priorityClass: no-such-class\nroles: [{count: 1}]\n",
	"jobs: [{podSpec: {containers: []}}]\n",
	"roles: [{count: 1\n",
}

func (m *mix) invalidFile(queue, key string) jobFile {
	text := []byte(pick(m.random, invalidTexts...))
	submission := history.Submission{Queue: queue, Key: key}
	bare := m.drawChance(barePercent)
	if bare {
		return jobFile{submission: submission, body: text}
	}
	return m.wrapInCloudEvent(submission, text)
}

func (m *mix) wrapInCloudEvent(submission history.Submission, text []byte) jobFile {
	binaryMode := m.drawChance(binaryModePercent)
	if binaryMode {
		header := nats.Header{
			"ce-specversion": {"1.0"},
			"ce-type":        {events.SubmissionType},
			"ce-source":      {cloudEventSource},
			"ce-id":          {submission.Key},
		}
		return jobFile{submission: submission, header: header, body: text}
	}
	// Encode fails only if the source or the id is empty.
	toSend := events.Submission{Source: cloudEventSource, ID: submission.Key, File: text}
	body, _ := wire.Submission{Submission: toSend}.Encode()
	return jobFile{submission: submission, header: nats.Header{"Content-Type": {events.ContentType}}, body: body}
}

func formatRequests(requests history.Resources) string {
	var fields []string
	for _, name := range slices.Sorted(maps.Keys(requests)) {
		fields = append(fields, fmt.Sprintf("%q: %q", name, resource.NewMilliQuantity(requests[name], resource.DecimalSI)))
	}
	return "{" + strings.Join(fields, ", ") + "}"
}

// simulationAnnotations tell a simulated cluster how long a member runs, and how it exits.
func simulationAnnotations(role history.Role) string {
	return fmt.Sprintf(`muster.dev/simulated-duration: %s, muster.dev/simulated-exit-code: "%d"`, role.Duration, role.ExitCode)
}

// Package jobfile turns a job file, in Armada's form or the short one, into
// checked pieces of gangs, or into a list of every fault that it has.
package jobfile

import (
	"cmp"
	"encoding/json"
	"fmt"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// DefaultQueue takes a file when nothing names a queue.
const DefaultQueue = "default"

// The limits on a file, besides those of package yamldoc.
const (
	maxGangs = 10_000
	// The verdict lists every gang's name in one message.
	maxNameBytes = 300 << 10
	// Each role gets a copy of its gang's labels and annotations.
	maxCopiedBytes = 16 << 20
)

// File is what a job file asks for. It has pieces only if it has no errors.
type File struct {
	Queue    string
	Pieces   []model.Piece
	Errors   []events.Fault
	Warnings []events.Fault
	// Unsupported are the warnings of a constraint that will keep a gang waiting.
	Unsupported []events.Fault
	// Pinned are the Pods for which the kubelet would pin CPUs. Those on a Slurm pool are among the errors.
	Pinned []events.Fault
}

// Queue is the valid queue that a file names, or "".
func Queue(data []byte) string { return namedQueue(yamldoc.Parse(data, new(yamldoc.Report))) }

func namedQueue(docs []*yamldoc.Value) string {
	for _, doc := range docs {
		if queue := doc.Field("queue").Text(); events.ValidName(queue) {
			return queue
		}
	}
	return ""
}

// Read checks a file that is submitted to a queue. If queue is empty, it is the
// one that the file names, or DefaultQueue.
func Read(data []byte, queue string, rules *config.Rules) File {
	r := reader{rules: rules, joinable: map[string]int{}, clientIDs: map[string]*yamldoc.Value{}}
	docs := yamldoc.Parse(data, &r.report)
	r.queue, r.queueExists = rules.Queue(cmp.Or(queue, namedQueue(docs), DefaultQueue))
	for _, doc := range docs {
		if !r.hopeless() {
			r.document(doc)
		}
	}
	r.checkWhole()

	file := File{Queue: r.queue.Name, Errors: r.report.Errors(), Warnings: r.report.Warnings(), Unsupported: r.unsupported, Pinned: r.pinned}
	if len(file.Errors) == 0 {
		file.Pieces = r.pieces
	}
	return file
}

type reader struct {
	rules       *config.Rules
	queue       config.Queue
	queueExists bool
	report      yamldoc.Report
	pieces      []model.Piece
	present     []int          // members, by piece
	joinable    map[string]int // gangId -> index in pieces
	clientIDs   map[string]*yamldoc.Value
	unsupported []events.Fault
	pinned      []events.Fault
	copied      int // bytes, against maxCopiedBytes
}

// hopeless reports whether reading on would only delay the file's refusal.
func (r *reader) hopeless() bool {
	return r.report.Full() || len(r.pieces) > maxGangs || r.copied > maxCopiedBytes
}

func (r *reader) document(doc *yamldoc.Value) {
	has := func(field string) bool { return doc.Field(field).Present() }
	switch {
	case !doc.IsMap():
		doc.Errorf("not a job file: expected a map with roles, or with Armada's jobs")
	case has("jobs") && has("roles"):
		doc.Field("roles").Errorf("a document has either roles or Armada's jobs; put --- between the two")
	case has("jobs") || has("jobSetId") && !has("roles"):
		r.checkQueue(doc.Field("queue"))
		r.armada(doc)
	case has("expectedEvents"):
		doc.Warnf("this document is for Armada's test suite, and is ignored")
	case has("apiVersion"):
		doc.Errorf("not a job file: this is a Kubernetes manifest; give its Pods the schedulerName muster, and create it with kubectl")
	case has("roles") || has("name") || has("queue"):
		r.checkQueue(doc.Field("queue"))
		r.short(doc)
	default:
		doc.Errorf("not a job file: it has neither roles nor Armada's jobs")
	}
}

func (r *reader) checkQueue(at *yamldoc.Value) {
	switch named := at.Text(); {
	case named != "" && !events.ValidName(named):
		at.Errorf("%q is not a valid queue name; %s", named, events.NameRule)
	case named != "" && named != r.queue.Name:
		at.Errorf("the file names the queue %s, but was submitted to %s; change one to match the other", named, r.queue.Name)
	case !r.queueExists:
		at.Errorf("there is no queue %s; use one that the configuration lists", r.queue.Name)
	}
}

func (r *reader) checkWhole() {
	names := 0
	for _, piece := range r.pieces {
		quoted, _ := json.Marshal(piece.Spec.Name) // a string always encodes
		names += len(quoted)
	}
	fail := func(message string) { r.report.Error(events.Fault{Line: 1, Message: message}) }
	switch {
	case len(r.pieces) == 0 && r.report.ErrorCount() == 0:
		fail("the file has no jobs; give it roles, or Armada's jobs")
	case len(r.pieces) > maxGangs:
		fail(fmt.Sprintf("the file has more than the limit of %d gangs; split it", maxGangs))
	case names > maxNameBytes:
		fail(fmt.Sprintf("the names of the file's gangs pass the limit of %d KiB in all; split it", maxNameBytes>>10))
	}
}

func (r *reader) addPiece(at *yamldoc.Value, form string, spec model.Spec) int {
	r.pieces = append(r.pieces, model.Piece{Spec: spec, Form: form, Path: at.Path(), Line: at.Line()})
	r.present = append(r.present, 0)
	return len(r.pieces) - 1
}

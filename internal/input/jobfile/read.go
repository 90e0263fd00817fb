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

// DefaultQueue is the queue of a file for which neither the file nor the submitter names a queue.
const DefaultQueue = "default"

// The limits on a file, in addition to the limits of package yamldoc.
const (
	maxGangs = 10_000
	// maxTotalNameBytes is needed because the verdict lists every gang's name in one message.
	maxTotalNameBytes = 300 << 10
	// maxCopiedBytes is needed because each role gets a copy of its gang's labels and annotations.
	maxCopiedBytes = 16 << 20
)

// File is what a job file asks for. It has pieces only if it has no errors.
type File struct {
	Queue    string
	Pieces   []model.Piece
	Errors   []events.Fault
	Warnings []events.Fault
	// Unsupported repeats the warnings about constraints that will keep a gang waiting.
	Unsupported []events.Fault
	// Pinned has a fault for each Pod whose CPUs the kubelet would pin. On a Slurm pool, these are also in Errors.
	Pinned []events.Fault
}

// Queue returns the valid queue that a file names, or "". It avoids parsing the whole
// file, so it suits a client that only needs to know where to submit the file.
func Queue(data []byte) string { return yamldoc.PeekTopLevelField(data, "queue", events.ValidName) }

// QueueOfParsed is [Queue] for a file that is already parsed.
func QueueOfParsed(parsed yamldoc.File) string {
	return parsed.TopLevelField("queue", events.ValidName)
}

// Read checks a file that is submitted to a queue. If queue is empty, Read uses
// the queue that the file names, or else [DefaultQueue].
func Read(data []byte, queue string, rules *config.Rules) File {
	return ReadParsed(yamldoc.ParseFile(data), queue, rules)
}

// ReadParsed is [Read] for a file that is already parsed. It adds the faults to the
// parsed file's report, so it may be called only once for each parsed file.
func ReadParsed(parsed yamldoc.File, queue string, rules *config.Rules) File {
	r := reader{
		rules:        rules,
		report:       parsed.Report,
		armadaPieces: map[string]*armadaPiece{},
		clientIDs:    map[string]*yamldoc.Value{},
	}
	r.queue, r.queueExists = rules.Queue(cmp.Or(queue, QueueOfParsed(parsed), DefaultQueue))
	for _, doc := range parsed.Documents {
		if r.overLimit() {
			break
		}
		r.readDocument(doc)
	}
	r.checkWholeFile()

	file := File{
		Queue:       r.queue.Name,
		Errors:      r.report.Errors(),
		Warnings:    r.report.Warnings(),
		Unsupported: r.unsupported,
		Pinned:      r.pinned,
	}
	if len(file.Errors) == 0 {
		file.Pieces = r.pieces
	}
	return file
}

// reader is the state of reading one file or one Pod.
//
// Throughout the package, a parameter named "at" is the place in the file that is being
// checked. A function reports a fault there with at.Errorf and goes on, so that one
// reading finds every fault.
type reader struct {
	rules       *config.Rules
	queue       config.Queue
	queueExists bool

	report      *yamldoc.Report
	unsupported []events.Fault
	pinned      []events.Fault

	pieces []model.Piece
	// armadaPieces has the latest piece for each gangId.
	armadaPieces map[string]*armadaPiece
	// clientIDs has the place at which each clientId is first used.
	clientIDs map[string]*yamldoc.Value
	// copiedBytes counts towards maxCopiedBytes.
	copiedBytes int
}

// overLimit reports whether the file has passed a limit, so that reading on would only delay its rejection.
func (r *reader) overLimit() bool {
	return r.report.Full() || len(r.pieces) > maxGangs || r.copiedBytes > maxCopiedBytes
}

// readDocument tells which form a document is in, and reads the document.
func (r *reader) readDocument(doc *yamldoc.Value) {
	has := func(field string) bool { return doc.Field(field).Present() }
	// A document with a jobSetId and no roles is meant as Armada's, even if "jobs" is misspelt.
	isArmada := has("jobs") || (has("jobSetId") && !has("roles"))
	switch {
	case !doc.IsMap():
		doc.Errorf("not a job file: expected a map with roles, or with Armada's jobs")
	case has("jobs") && has("roles"):
		doc.Field("roles").Errorf("a document has either roles or Armada's jobs; put --- between the two")
	case isArmada:
		r.checkQueue(doc.Field("queue"))
		r.readArmada(doc)
	case has("expectedEvents"):
		doc.Warnf("this document is for Armada's test suite, and is ignored")
	case has("apiVersion"):
		doc.Errorf("not a job file: this is a Kubernetes manifest; give its Pods the schedulerName muster, and create it with kubectl")
	case has("roles") || has("name") || has("queue"):
		r.checkQueue(doc.Field("queue"))
		r.readShort(doc)
	default:
		doc.Errorf("not a job file: it has neither roles nor Armada's jobs")
	}
}

// checkWholeFile reports the faults that belong to no single place.
func (r *reader) checkWholeFile() {
	nameBytes := 0
	for _, piece := range r.pieces {
		quoted, _ := json.Marshal(piece.Spec.Name) // A string always encodes.
		nameBytes += len(quoted)
	}
	fail := func(message string) { r.report.Error(events.Fault{Line: 1, Message: message}) }
	switch {
	case len(r.pieces) == 0 && r.report.ErrorCount() == 0:
		fail("the file has no jobs; give it roles, or Armada's jobs")
	case len(r.pieces) > maxGangs:
		fail(fmt.Sprintf("the file has more than the limit of %d gangs; split it", maxGangs))
	case nameBytes > maxTotalNameBytes:
		fail(fmt.Sprintf("the names of the file's gangs pass the limit of %d KiB in all; split it", maxTotalNameBytes>>10))
	}
}

// countCopiedBytes adds bytes that the pieces will hold although the file does not repeat them.
func (r *reader) countCopiedBytes(at *yamldoc.Value, bytes int) {
	r.copiedBytes += bytes
	if r.copiedBytes > maxCopiedBytes {
		at.Errorf("the labels and annotations, copied to each role, and Pod affinity terms pass the limit of %d MiB in all; use fewer",
			maxCopiedBytes>>20)
	}
}

// readClientID checks a clientId, which a file may use only once.
func (r *reader) readClientID(at *yamldoc.Value) string {
	id := readText(at, maxClientIDBytes)
	if id == "" {
		return ""
	}
	if first, used := r.clientIDs[id]; used {
		at.Errorf("the clientId %q is also at %s on line %d, so only one of the two could run; give each its own", id, first.Path(), first.Line())
	} else {
		r.clientIDs[id] = at
	}
	return id
}

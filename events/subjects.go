package events

import "regexp"

// Stream keeps every event.
const Stream = "MUSTER_EVENTS"

// NoQueue stands in the subject of a verdict whose submission came on a
// subject that names no valid queue. No queue can have this name.
const NoQueue = "_invalid"

// NodesQueue stands in the subject of a node event, which is no tenant's.
const NodesQueue = "_nodes"

// SharedQueue stands for the queue in advice about a workload that cannot be told
// to be any one tenant's.
const SharedQueue = "_shared"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// NameRule says in words what [ValidName] accepts.
const NameRule = "use 1 to 63 letters, digits, '-' or '_', starting with a letter or digit"

// ValidName reports whether name may name a queue, a pool or a cluster. Such a
// name is always one literal token of a subject.
func ValidName(name string) bool { return validName.MatchString(name) }

// SubmitSubject takes a queue's submissions.
func SubmitSubject(queue string) string { return "muster.submit." + queue }

// UploadSubject takes one part of a job file that is too large for a message.
func UploadSubject(queue, upload, part string) string {
	return "muster.upload." + queue + "." + upload + "." + part
}

// CancelSubject takes requests to cancel a gang. The body is ignored.
func CancelSubject(queue, gang string) string { return "muster.cancel." + queue + "." + gang }

// PreemptSubject takes requests to preempt a gang. The body is empty or a
// [Preemption] in JSON.
func PreemptSubject(queue, gang string) string { return "muster.preempt." + queue + "." + gang }

// Subject carries events of one kind about one gang or submission. An empty
// argument matches any value, for subscribing.
func Subject(queue, id string, kind Kind) string {
	return "muster.events." + orAny(queue) + "." + orAny(id) + "." + orAny(string(kind))
}

func orAny(token string) string {
	if token == "" {
		return "*"
	}
	return token
}

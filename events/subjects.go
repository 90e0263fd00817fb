package events

import "regexp"

// Stream is the name of the JetStream stream that keeps every event.
const Stream = "MUSTER_EVENTS"

// NoQueue takes the queue's place in the subject of a verdict, if the submission's
// subject named no valid queue. No queue can have this name.
const NoQueue = "_invalid"

// NodesQueue takes the queue's place in the subject of a node event, which belongs to no tenant.
const NodesQueue = "_nodes"

// SharedQueue takes the queue's place in advice about a workload that cannot be
// attributed to a single tenant.
const SharedQueue = "_shared"

var validName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,62}$`)

// NameRule says in words what [ValidName] accepts.
const NameRule = "use 1 to 63 letters, digits, '-' or '_', starting with a letter or digit"

// ValidName reports whether name may name a queue, a pool or a cluster. Such a
// name is always one literal token of a subject.
func ValidName(name string) bool { return validName.MatchString(name) }

// SubmitSubject returns the subject for a queue's submissions.
func SubmitSubject(queue string) string { return "muster.submit." + queue }

// CancelSubject returns the subject for requests to cancel a gang. The body is ignored.
func CancelSubject(queue, gang string) string { return "muster.cancel." + queue + "." + gang }

// PreemptSubject returns the subject for requests to preempt a gang. The body is
// empty, or a [Preemption] in JSON.
func PreemptSubject(queue, gang string) string { return "muster.preempt." + queue + "." + gang }

// Subject returns the subject of the events of one kind about one gang or submission.
// An empty argument becomes a wildcard, for subscribing.
func Subject(queue, id string, kind Kind) string {
	return "muster.events." + orWildcard(queue) + "." + orWildcard(id) + "." + orWildcard(string(kind))
}

func orWildcard(token string) string {
	if token == "" {
		return "*"
	}
	return token
}

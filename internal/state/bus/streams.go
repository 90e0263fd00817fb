package bus

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/wire"
)

// The streams, besides events.Stream. Clients publish to the first three only.
const (
	Submissions = "MUSTER_SUBMISSIONS"
	Uploads     = "MUSTER_UPLOADS"
	Requests    = "MUSTER_REQUESTS"
	Checked     = "MUSTER_CHECKED"
	Work        = "MUSTER_WORK"
	DeadLetters = "MUSTER_DEAD_LETTERS"
	Logs        = "MUSTER_LOGS"
)

// LogPrefix begins the subjects of [Logs], which has the last output of Pods that Muster deleted.
const LogPrefix = "muster.log."

// UploadRetention is how long the parts of a large job file wait for validate.
const UploadRetention = 24 * time.Hour

const (
	retention    = 30 * 24 * time.Hour
	logRetention = 7 * 24 * time.Hour
	// A message that the stream drops as a duplicate gets no verdict, so intake has
	// the shortest window that the server allows.
	noDeduplication = 100 * time.Millisecond
	// These keep one queue's flood of small files from taking all the room. A stream can limit only a subject's count.
	submissionsPerQueue = 50_000
	checkedPerQueue     = 500
	// smallSubmission is a typical size in bytes. In a small stream, a queue may have only as many submissions as fit at this size.
	smallSubmission = 1 << 10
)

// Stream describes a stream or a bucket's stream. Its replicas and its limit of bytes come from the [Sizing].
type Stream struct {
	jetstream.StreamConfig
	Share Share
	// History says that the stream may drop its oldest messages in order to meet a lower limit.
	History bool
}

// streams lists the streams that are not buckets. A full stream refuses a new message, unless it holds only history.
func streams() []Stream {
	const queue, refuse = jetstream.WorkQueuePolicy, jetstream.DiscardNew
	return []Stream{
		{Share: 5, StreamConfig: jetstream.StreamConfig{
			Name: Submissions, Subjects: []string{events.SubmitSubject(">")}, Retention: queue, Duplicates: noDeduplication,
			Discard: refuse, DiscardNewPerSubject: true, MaxMsgsPerSubject: submissionsPerQueue,
		}},
		{Share: 3, StreamConfig: jetstream.StreamConfig{
			Name: Uploads, Subjects: []string{wire.UploadSubject("*", "*", "*")}, MaxAge: UploadRetention, MaxMsgsPerSubject: 1, Discard: refuse,
		}},
		{Share: 1, StreamConfig: jetstream.StreamConfig{
			Name: Requests, Subjects: []string{events.CancelSubject("*", "*"), events.PreemptSubject("*", "*")}, Retention: queue, Discard: refuse,
		}},
		{Share: 3, StreamConfig: jetstream.StreamConfig{
			Name: Checked, Subjects: []string{checkedPrefix + "*"}, Retention: queue,
			Discard: refuse, DiscardNewPerSubject: true, MaxMsgsPerSubject: checkedPerQueue,
		}},
		// Schedules force rollups on, so no client may publish here. They also rule out
		// DiscardNew, so it is [Bus.send] that refuses.
		{Share: 10, StreamConfig: jetstream.StreamConfig{
			Name: Work, Subjects: []string{workPrefix + ">", timerPrefix + ">"}, Retention: queue, AllowMsgSchedules: true, AllowRollup: true,
		}},
		// The events come before Logs. In a store of the first release, they must shrink before Logs has room.
		{Share: 21, History: true, StreamConfig: jetstream.StreamConfig{
			Name: events.Stream, Subjects: []string{"muster.events.>"}, MaxAge: retention,
		}},
		{Share: 4, History: true, StreamConfig: jetstream.StreamConfig{
			Name: Logs, Subjects: []string{LogPrefix + ">"}, MaxAge: logRetention, MaxMsgsPerSubject: 1,
		}},
		{Share: 1, StreamConfig: jetstream.StreamConfig{Name: DeadLetters, Subjects: []string{deadPrefix + ">"}, MaxAge: retention}},
	}
}

package testenv

import (
	"context"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// LiveBucket holds the records of the gangs that have not ended.
const LiveBucket = "MUSTER_GANGS"

const (
	workStream = "MUSTER_WORK"
	// timerPrefix begins the subject of a timer, which stays in workStream until it is due.
	timerPrefix = "muster.timer."
	// tombstonePrefix begins the key that an ended gang leaves in LiveBucket for an hour, by design.
	tombstonePrefix = "ended."
	// cleanupTimeout is how long the services get, after the last gang has ended, to remove its record and finish their work.
	cleanupTimeout = 30 * time.Second
)

// drainedStreams must hold nothing but timers once every gang has ended.
var drainedStreams = []string{"MUSTER_DEAD_LETTERS", "MUSTER_SUBMISSIONS", "MUSTER_CHECKED", "MUSTER_REQUESTS", workStream}

// WorkCounts divides the messages of MUSTER_WORK into timers and messages that wait to be handled.
type WorkCounts struct{ Pending, Timers uint64 }

// CountWork counts the messages of MUSTER_WORK.
func (e *Env) CountWork(ctx context.Context) (WorkCounts, error) {
	bySubject, err := e.countBySubject(ctx, workStream)
	if err != nil {
		return WorkCounts{}, err
	}
	var counts WorkCounts
	for subject, count := range bySubject {
		if strings.HasPrefix(subject, timerPrefix) {
			counts.Timers += count
		} else {
			counts.Pending += count
		}
	}
	return counts, nil
}

func (e *Env) countBySubject(ctx context.Context, streamName string) (map[string]uint64, error) {
	stream, err := e.JS.Stream(ctx, streamName)
	if err != nil {
		return nil, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return nil, err
	}
	return info.State.Subjects, nil
}

// LiveKeys returns the sorted keys of [LiveBucket] that match the filter and have a value.
// It walks the stream, because the client's own listing never ends if the newest delete marker expires meanwhile.
func (e *Env) LiveKeys(ctx context.Context, filter string) ([]string, error) {
	stream, err := e.JS.Stream(ctx, "KV_"+LiveBucket)
	if err != nil {
		return nil, err
	}
	const subjectPrefix = "$KV." + LiveBucket + "."
	keys := sets.New[string]()
	walk := bus.Walk{Filter: subjectPrefix + filter, Through: math.MaxUint64, HeadersOnly: true}
	err = walk.Over(ctx, stream, func(entry bus.Entry) error {
		key := strings.TrimPrefix(entry.Subject, subjectPrefix)
		if _, isDeleteMarker := entry.Header["KV-Operation"]; isDeleteMarker {
			keys.Delete(key)
		} else {
			keys.Insert(key)
		}
		return nil
	})
	return sets.List(keys), err
}

// Leftovers describes what the store should not hold once every gang has ended: dead letters, live records,
// and work other than timers. It waits a while for the services to clean up before it reports any.
func (e *Env) Leftovers(ctx context.Context) ([]string, error) {
	deadline := time.Now().Add(cleanupTimeout)
	for {
		leftovers, err := e.findLeftovers(ctx)
		clean := err == nil && len(leftovers) == 0
		if clean || time.Now().After(deadline) {
			return leftovers, err
		}
		wait.Sleep(ctx, time.Second)
		if ctx.Err() != nil {
			return leftovers, err
		}
	}
}

func (e *Env) findLeftovers(ctx context.Context) ([]string, error) {
	leftovers := []string{}
	keys, err := e.LiveKeys(ctx, ">")
	if err != nil {
		return nil, err
	}
	keys = slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, tombstonePrefix) })
	if len(keys) > 0 {
		leftovers = append(leftovers, describeLeftovers("the bucket "+LiveBucket, keys))
	}
	for _, stream := range drainedStreams {
		subjects, err := e.pendingSubjects(ctx, stream)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", stream, err)
		}
		if len(subjects) > 0 {
			leftovers = append(leftovers, describeLeftovers("the stream "+stream, subjects))
		}
	}
	return leftovers, nil
}

// pendingSubjects returns the subject of each message in the stream that is not a timer, sorted.
func (e *Env) pendingSubjects(ctx context.Context, stream string) ([]string, error) {
	bySubject, err := e.countBySubject(ctx, stream)
	if err != nil {
		return nil, err
	}
	var subjects []string
	for _, subject := range slices.Sorted(maps.Keys(bySubject)) {
		if !strings.HasPrefix(subject, timerPrefix) {
			subjects = append(subjects, slices.Repeat([]string{subject}, int(bySubject[subject]))...)
		}
	}
	return subjects, nil
}

func describeLeftovers(where string, names []string) string {
	examples := names[:min(len(names), 3)]
	return fmt.Sprintf("%s still holds %d, such as %s", where, len(names), strings.Join(examples, ", "))
}

package rig

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// LiveBucket holds the records of gangs that have not ended.
const LiveBucket = "MUSTER_GANGS"

// timers begins the subjects of the work that stays until it is due.
const timers = "muster.timer."

// Work counts the messages of MUSTER_WORK that wait to be handled, and those that are timers.
func (r *Rig) Work(ctx context.Context) (waiting, timed float64, _ error) {
	stream, err := r.JS.Stream(ctx, "MUSTER_WORK")
	if err != nil {
		return 0, 0, err
	}
	info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
	if err != nil {
		return 0, 0, err
	}
	for subject, n := range info.State.Subjects {
		if strings.HasPrefix(subject, timers) {
			timed += float64(n)
		} else {
			waiting += float64(n)
		}
	}
	return waiting, timed, nil
}

// LiveKeys lists the keys of [LiveBucket] that match a filter and have a value.
func (r *Rig) LiveKeys(ctx context.Context, filter string) (keys []string, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	bucket, err := r.JS.KeyValue(ctx, LiveBucket)
	if err != nil {
		return nil, err
	}
	lister, err := bucket.ListKeysFiltered(ctx, filter)
	if err != nil {
		return nil, err
	}
	for key := range lister.Keys() {
		keys = append(keys, key)
	}
	slices.Sort(keys)
	return slices.Compact(keys), ctx.Err() // a key that is written meanwhile comes twice
}

// Leftovers describes what should not be in the store once every gang has ended: dead letters,
// live records, and work other than timers. The last two are given a while to go.
func (r *Rig) Leftovers(ctx context.Context) ([]string, error) {
	for giveUp := time.Now().Add(30 * time.Second); ; {
		found, err := r.leftovers(ctx)
		if err == nil && len(found) == 0 || time.Now().After(giveUp) || !Sleep(ctx, time.Second) {
			return found, err
		}
	}
}

func (r *Rig) leftovers(ctx context.Context) ([]string, error) {
	found := []string{}
	note := func(where string, what []string) {
		if len(what) > 0 {
			found = append(found, fmt.Sprintf("%s still holds %d, such as %s", where, len(what), strings.Join(what[:min(len(what), 3)], ", ")))
		}
	}
	keys, err := r.LiveKeys(ctx, ">")
	if err != nil {
		return nil, err
	}
	// An ended gang leaves one key for an hour, by design.
	note("the bucket "+LiveBucket, slices.DeleteFunc(keys, func(key string) bool { return strings.HasPrefix(key, "ended.") }))
	for _, name := range []string{"MUSTER_DEAD_LETTERS", "MUSTER_SUBMISSIONS", "MUSTER_CHECKED", "MUSTER_REQUESTS", "MUSTER_WORK"} {
		stream, err := r.JS.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		info, err := stream.Info(ctx, jetstream.WithSubjectFilter(">"))
		if err != nil {
			return nil, fmt.Errorf("%s: %w", name, err)
		}
		var messages []string
		for _, subject := range slices.Sorted(maps.Keys(info.State.Subjects)) {
			if !strings.HasPrefix(subject, timers) {
				messages = append(messages, slices.Repeat([]string{subject}, int(info.State.Subjects[subject]))...)
			}
		}
		note("the stream "+name, messages)
	}
	return found, nil
}

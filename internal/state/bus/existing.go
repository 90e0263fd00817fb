package bus

// This file works out how an existing store was sized. That includes a store of
// the first release, whose streams have no recorded settings and are called legacy here.

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// legacySizingKey is the metadata key under which an upgraded stream keeps the result
// of [inferLegacySizing]. The streams that are still to be upgraded need that result.
const legacySizingKey = "muster.made-with"

// legacyEventsShare is the share that the events stream had in the first release, which had no stream for logs.
const legacyEventsShare Share = 25

// existingStream is one of Muster's streams that the server already has.
type existingStream struct {
	definition Stream
	config     jetstream.StreamConfig
}

func (b *Bus) existingStreams(ctx context.Context) ([]existingStream, error) {
	var existing []existingStream
	for _, definition := range streams() {
		stream, err := b.js.Stream(ctx, definition.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("open stream %s: %w", definition.Name, err)
		}
		existing = append(existing, existingStream{definition: definition, config: stream.CachedInfo().Config})
	}
	return existing, nil
}

// recordedBytes returns the [Sizing.Bytes] that most streams have recorded, or 0 if none has a record.
func recordedBytes(existing []existingStream) int64 {
	var bytes []int64
	for _, stream := range existing {
		if recorded, ok := recordedSettings(stream.config); ok {
			bytes = append(bytes, stream.definition.Share.storageFor(recorded.Bytes))
		}
	}
	return mostCommon(bytes)
}

// inferLegacySizing returns the sizing that most legacy streams agree on. Going by the majority
// distinguishes an operator's change to a few streams from a change of the configuration.
func inferLegacySizing(existing []existingStream) Sizing {
	var replicas []int
	var bytes []int64
	for _, stream := range existing {
		var inferredEarlier Sizing
		if err := json.Unmarshal([]byte(stream.config.Metadata[legacySizingKey]), &inferredEarlier); err == nil {
			return inferredEarlier
		}
		if stream.config.Metadata[settingsKey] == "" && !stream.definition.History {
			replicas = append(replicas, stream.config.Replicas)
			bytes = append(bytes, stream.definition.Share.storageFor(stream.config.MaxBytes))
		}
	}
	return Sizing{Replicas: mostCommon(replicas), Bytes: mostCommon(bytes)}
}

// upgradeLegacyStream returns a legacy stream's configuration with the changes that this release needs,
// and the settings that the stream must have been created with.
func (b *Bus) upgradeLegacyStream(definition Stream, config jetstream.StreamConfig, wanted settings) (jetstream.StreamConfig, settings) {
	share := definition.Share
	switch definition.Name {
	case events.Stream:
		share = legacyEventsShare
	case Uploads:
		config.Discard = definition.Discard
	}
	if _, present := config.Metadata[legacySizingKey]; !present {
		config = withMetadata(config, legacySizingKey, b.legacySizing)
	}
	return config, settings{
		// More replicas than are wanted may be an operator's choice, even if every stream has them.
		Replicas:   min(b.legacySizing.Replicas, wanted.Replicas),
		Bytes:      share.Of(b.legacySizing.Bytes),
		PerSubject: definition.MaxMsgsPerSubject,
	}
}

// mostCommon returns the zero value for an empty list.
func mostCommon[T comparable](values []T) T {
	var best T
	counts := map[T]int{}
	for _, value := range values {
		counts[value]++
		if counts[value] > counts[best] {
			best = value
		}
	}
	return best
}

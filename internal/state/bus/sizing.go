package bus

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	"github.com/nats-io/nats.go/jetstream"
)

// Sizing is what the configuration says about the size of the streams and buckets.
type Sizing struct {
	// Replicas is each stream's number of replicas. 0 means three on a cluster of NATS servers, and otherwise one.
	Replicas int `json:"replicas"`
	// Bytes is the storage that all streams and buckets share, on each replica.
	Bytes int64 `json:"bytes"`
	// ByDefault is true if the configuration does not set Bytes. Then Bytes applies only to a store that does not exist yet.
	ByDefault bool `json:"-"`
	// InMemory is for a store that need not outlast its server.
	InMemory bool `json:"-"`
}

// Share is a stream's or a bucket's percentage of [Sizing.Bytes].
type Share int64

// Of returns the limit of a stream or bucket that has this share of the given storage.
func (s Share) Of(bytes int64) int64 { return bytes / 100 * int64(s) }

// storageFor is the inverse of [Share.Of].
func (s Share) storageFor(limit int64) int64 { return limit / int64(s) * 100 }

// settings are the parts of a stream's configuration that follow the sizing.
//
// Each stream records in its metadata the settings that Muster last gave it. A setting that
// differs from that record has been changed by an operator, and Muster leaves it alone.
type settings struct {
	Replicas   int   `json:"replicas"`
	Bytes      int64 `json:"bytes"`
	PerSubject int64 `json:"perSubject"`
}

// settingsKey is the metadata key of the recorded settings.
const settingsKey = "muster.settings"

func actualSettings(config jetstream.StreamConfig) settings {
	return settings{Replicas: config.Replicas, Bytes: config.MaxBytes, PerSubject: max(config.MaxMsgsPerSubject, 0)}
}

// recordedSettings returns false for a stream of the first release, which recorded none.
func recordedSettings(config jetstream.StreamConfig) (settings, bool) {
	var recorded settings
	err := json.Unmarshal([]byte(config.Metadata[settingsKey]), &recorded)
	return recorded, err == nil
}

// withSettings returns a copy of the configuration with the actual settings applied and the recorded ones in its metadata.
func withSettings(config jetstream.StreamConfig, actual, recorded settings) jetstream.StreamConfig {
	config.Replicas = actual.Replicas
	config.MaxBytes = actual.Bytes
	config.MaxMsgsPerSubject = actual.PerSubject
	return withMetadata(config, settingsKey, recorded)
}

// withMetadata returns a copy of the configuration with a struct of numbers stored in its metadata, as JSON.
func withMetadata(config jetstream.StreamConfig, key string, value any) jetstream.StreamConfig {
	metadata := map[string]string{}
	maps.Copy(metadata, config.Metadata)
	encoded, _ := json.Marshal(value) // Encoding numbers cannot fail.
	metadata[key] = string(encoded)
	config.Metadata = metadata
	return config
}

// wantedSettings returns the settings that the sizing asks for.
func (b *Bus) wantedSettings(definition Stream) settings {
	wanted := settings{
		Replicas:   b.wantedReplicas(),
		Bytes:      definition.Share.Of(b.sizing.Bytes),
		PerSubject: definition.MaxMsgsPerSubject,
	}
	if definition.Name == Submissions {
		wanted.PerSubject = min(wanted.PerSubject, wanted.Bytes/smallSubmission)
	}
	return wanted
}

func (b *Bus) wantedReplicas() int {
	switch {
	case b.sizing.Replicas > 0:
		return b.sizing.Replicas
	case b.standalone:
		return 1
	default:
		return 3
	}
}

// Ensure creates a stream if it is missing, and otherwise resizes it to follow the sizing.
// A change that cannot be made yet is left to [Bus.RetryResizes].
func (b *Bus) Ensure(ctx context.Context, definition Stream) (jetstream.Stream, error) {
	b.sizingMu.Lock()
	defer b.sizingMu.Unlock()
	b.usages.LoadOrStore(definition.Name, new(usageCache))
	stream, err := b.createOrResize(ctx, definition)
	if b.revealsStandalone(err) {
		b.standalone = true
		stream, err = b.createOrResize(ctx, definition)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", definition.Name, b.withRemedy(err))
	}
	return stream, nil
}

// revealsStandalone reports whether the default of three replicas has failed because NATS is a single server.
func (b *Bus) revealsStandalone(err error) bool {
	return HasCode(err, errCodeNotClustered) && b.sizing.Replicas == 0
}

func (b *Bus) createOrResize(ctx context.Context, definition Stream) (jetstream.Stream, error) {
	stream, err := b.js.Stream(ctx, definition.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if b.sizing.InMemory {
			definition.Storage = jetstream.MemoryStorage
		}
		wanted := b.wantedSettings(definition)
		return b.js.CreateStream(ctx, withSettings(definition.StreamConfig, wanted, wanted))
	}
	if err != nil {
		return nil, err
	}
	return stream, b.resize(ctx, definition, stream.CachedInfo())
}

// withRemedy adds to an error what an operator can do about it.
func (b *Bus) withRemedy(err error) error {
	switch {
	case HasCode(err, errCodeNoStorage):
		return fmt.Errorf("%w; raise NATS's max_file_store above %d MiB, or lower storage in Muster's configuration", err, b.sizing.Bytes>>20)
	case HasCode(err, errCodeNoPeers):
		return fmt.Errorf("%w; start more NATS servers, or lower replicas or storage in Muster's configuration", err)
	default:
		return err
	}
}

package bus

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// maxFillToShrink is the largest fraction of a lower limit that a stream may hold when it is given that limit.
// NATS drops whatever is over a limit, so the rest is a margin for messages that arrive meanwhile.
const maxFillToShrink = 0.7

var errTooFullToShrink = errors.New("it holds too much for a lower limit, and gets that once it holds less")

// pendingResize is a stream that does not follow the sizing yet.
type pendingResize struct {
	Stream
	// recorded is the text of the stream's recorded settings after the last attempt.
	// If it changes, a process with a later configuration has resized the stream.
	recorded string
}

// settingsChange is a planned change to one stream.
type settingsChange struct {
	// config is the stream's configuration, to which the new settings are applied.
	config                   jetstream.StreamConfig
	oldActual, newActual     settings
	oldRecorded, newRecorded settings
	// obstacle says why a part of the change has been postponed. It is nil if no part has.
	obstacle error
}

// planChange gives the stream each wanted setting, except those that an operator has changed.
func (b *Bus) planChange(definition Stream, config jetstream.StreamConfig) *settingsChange {
	wanted := b.wantedSettings(definition)
	actual := actualSettings(config)
	recorded, hasRecord := recordedSettings(config)
	if !hasRecord {
		config, recorded = b.upgradeLegacyStream(definition, config, wanted)
	}
	change := &settingsChange{config: config, oldActual: actual, newActual: actual, oldRecorded: recorded, newRecorded: wanted}
	if actual.Replicas == recorded.Replicas {
		change.newActual.Replicas = wanted.Replicas
	}
	if actual.Bytes == recorded.Bytes {
		change.newActual.Bytes = wanted.Bytes
	}
	if actual.PerSubject == recorded.PerSubject {
		change.newActual.PerSubject = wanted.PerSubject
	}
	return change
}

func (c *settingsChange) newConfig() jetstream.StreamConfig {
	return withSettings(c.config, c.newActual, c.newRecorded)
}

func (c *settingsChange) postponeLimits(obstacle error) {
	c.obstacle = obstacle
	c.newActual.Bytes = c.oldActual.Bytes
	c.newActual.PerSubject = c.oldActual.PerSubject
	c.newRecorded.Bytes = c.oldRecorded.Bytes
	c.newRecorded.PerSubject = c.oldRecorded.PerSubject
}

func (c *settingsChange) postponeReplicas(obstacle error) {
	c.obstacle = obstacle
	c.newActual.Replicas = c.oldActual.Replicas
	c.newRecorded.Replicas = c.oldRecorded.Replicas
}

// mayDropMessages reports whether the change lowers a limit that the stream is too close to.
func (c *settingsChange) mayDropMessages(state jetstream.StreamState) bool {
	tooClose := func(held uint64, oldLimit, newLimit int64) bool {
		return newLimit < oldLimit && float64(held) > maxFillToShrink*float64(newLimit)
	}
	return tooClose(state.Bytes, c.oldActual.Bytes, c.newActual.Bytes) || tooClose(state.Msgs, c.oldActual.PerSubject, c.newActual.PerSubject)
}

// resize makes as much of the change to a stream as is possible now, and notes the rest as pending.
// The caller must hold sizingMu.
func (b *Bus) resize(ctx context.Context, definition Stream, info *jetstream.StreamInfo) error {
	change := b.planChange(definition, info.Config)
	wantedLimit := change.newActual.Bytes
	if !definition.History && change.mayDropMessages(info.State) {
		change.postponeLimits(errTooFullToShrink)
	}
	updated, err := b.applyChange(ctx, info.Config, change)
	if err != nil {
		return err
	}

	var pendingLimit int64
	if wantedLimit < updated.MaxBytes {
		pendingLimit = wantedLimit
	}
	b.usageCache(definition.Name).setPendingLimit(pendingLimit)

	if change.obstacle == nil {
		delete(b.pendingResizes, definition.Name)
		return nil
	}
	if _, alreadyPending := b.pendingResizes[definition.Name]; !alreadyPending {
		b.log.Warn("a stream does not follow the configuration yet", "stream", definition.Name, "why", b.withRemedy(change.obstacle))
	}
	b.pendingResizes[definition.Name] = pendingResize{Stream: definition, recorded: updated.Metadata[settingsKey]}
	return nil
}

// applyChange returns the configuration that the stream ends up with. NATS may grant the limits and
// deny the replicas, so after a denial it postpones first the replicas, and then the limits too.
func (b *Bus) applyChange(ctx context.Context, old jetstream.StreamConfig, change *settingsChange) (jetstream.StreamConfig, error) {
	updated, err := b.updateStream(ctx, old, change.newConfig())
	if b.revealsStandalone(err) {
		return updated, err
	}
	if isAPIError(err) && change.newActual.Replicas != change.oldActual.Replicas {
		change.postponeReplicas(err)
		updated, err = b.updateStream(ctx, old, change.newConfig())
	}
	if isAPIError(err) {
		change.postponeLimits(err)
		updated, err = b.updateStream(ctx, old, change.newConfig())
	}
	if isAPIError(err) {
		return updated, nil // The stream works as it is.
	}
	return updated, err
}

// updateStream returns the configuration that the stream ends up with, which after an error is the old one.
func (b *Bus) updateStream(ctx context.Context, old, next jetstream.StreamConfig) (jetstream.StreamConfig, error) {
	from, to := actualSettings(old), actualSettings(next)
	if from == to && old.Metadata[settingsKey] == next.Metadata[settingsKey] {
		return old, nil
	}
	if _, err := b.js.UpdateStream(ctx, next); err != nil {
		return old, err
	}
	if from != to {
		b.log.Warn("changed a stream to follow the configuration", "stream", next.Name, "from", from, "to", to)
	}
	b.usageCache(next.Name).invalidate()
	return next, nil
}

// RetryResizes retries the changes that [Bus.Ensure] had to postpone, until ctx ends.
func (b *Bus) RetryResizes(ctx context.Context) {
	for pause := time.Second; ; pause = min(pause+pause/2, time.Minute) {
		if err := Sleep(ctx, pause); err != nil {
			return
		}
		b.retryPendingResizes(ctx)
	}
}

// retryPendingResizes ignores errors, because a stream that could not be resized stays pending.
func (b *Bus) retryPendingResizes(ctx context.Context) {
	b.sizingMu.Lock()
	defer b.sizingMu.Unlock()
	for _, pending := range slices.Collect(maps.Values(b.pendingResizes)) {
		stream, err := b.js.Stream(ctx, pending.Name)
		if err != nil {
			continue
		}
		info := stream.CachedInfo()
		resizedByAnother := info.Config.Metadata[settingsKey] != pending.recorded
		if resizedByAnother {
			delete(b.pendingResizes, pending.Name)
			b.usageCache(pending.Name).setPendingLimit(0)
			continue
		}
		_ = b.resize(ctx, pending.Stream, info)
	}
}

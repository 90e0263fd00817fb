package bus

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
)

// Sizing is what the configuration says of the streams and buckets.
type Sizing struct {
	// Replicas, if 0, are three on a cluster of NATS servers, and otherwise one.
	Replicas int `json:"replicas"`
	// Bytes is what they share, on each replica.
	Bytes int64 `json:"bytes"`
	// ByDefault says that nobody chose Bytes, so that it is only for a store that does not exist yet.
	ByDefault bool `json:"-"`
	// InMemory is for a store that need not outlast its server.
	InMemory bool `json:"-"`
}

// Share is a stream's or a bucket's part of [Sizing.Bytes], in hundredths.
type Share int64

// Of is the limit of a stream or bucket with that share.
func (s Share) Of(bytes int64) int64 { return bytes / 100 * int64(s) }

const (
	errCodeNoStorage    jetstream.ErrorCode = 10047
	errCodeNotClustered jetstream.ErrorCode = 10074
	errCodeNoPeers      jetstream.ErrorCode = 10005
)

func hasCode(err error, code jetstream.ErrorCode) bool {
	refusal, ok := errors.AsType[*jetstream.APIError](err)
	return ok && refusal.ErrorCode == code
}

// settings are those of a stream that follow the sizing. Each stream has a record, in its
// metadata, of the last that Muster gave it. One that differs from that is an operator's, and is kept.
type settings struct {
	Replicas   int   `json:"replicas"`
	Bytes      int64 `json:"bytes"`
	PerSubject int64 `json:"perSubject"`
}

const (
	settingsKey = "muster.settings"
	// inferredKey keeps what [Bus.inferSizing] found, for the streams that are still to get a record.
	inferredKey = "muster.made-with"
)

func settingsOf(c jetstream.StreamConfig) settings {
	return settings{Replicas: c.Replicas, Bytes: c.MaxBytes, PerSubject: max(c.MaxMsgsPerSubject, 0)}
}

// with returns the configuration with the settings, and the record of those that are Muster's.
func with(c jetstream.StreamConfig, s, record settings) jetstream.StreamConfig {
	c.Replicas, c.MaxBytes, c.MaxMsgsPerSubject = s.Replicas, s.Bytes, s.PerSubject
	metadata := map[string]string{}
	maps.Copy(metadata, c.Metadata)
	text, _ := json.Marshal(record) // it has only numbers
	metadata[settingsKey] = string(text)
	c.Metadata = metadata
	return c
}

func (b *Bus) wanted(s Stream) settings {
	want := settings{Replicas: b.sizing.Replicas, Bytes: s.Share.Of(b.sizing.Bytes), PerSubject: s.MaxMsgsPerSubject}
	switch {
	case want.Replicas > 0:
	case b.standalone:
		want.Replicas = 1
	default:
		want.Replicas = 3
	}
	if s.Name == Submissions {
		want.PerSubject = min(want.PerSubject, want.Bytes/smallSubmission)
	}
	return want
}

// Ensure creates a stream if it is missing, and otherwise has it follow the sizing.
// What cannot be changed yet is left to [Bus.KeepFollowing].
func (b *Bus) Ensure(ctx context.Context, s Stream) (jetstream.Stream, error) {
	b.sizingMu.Lock()
	defer b.sizingMu.Unlock()
	b.gauges.LoadOrStore(s.Name, new(gauge))
	stream, err := b.ensure(ctx, s)
	if hasCode(err, errCodeNotClustered) && b.sizing.Replicas == 0 {
		b.standalone = true
		stream, err = b.ensure(ctx, s)
	}
	if err != nil {
		return nil, fmt.Errorf("open stream %s: %w", s.Name, b.withRemedy(err))
	}
	return stream, nil
}

func (b *Bus) ensure(ctx context.Context, s Stream) (jetstream.Stream, error) {
	stream, err := b.js.Stream(ctx, s.Name)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		if b.sizing.InMemory {
			s.Storage = jetstream.MemoryStorage
		}
		want := b.wanted(s)
		return b.js.CreateStream(ctx, with(s.StreamConfig, want, want))
	}
	if err != nil {
		return nil, err
	}
	return stream, b.follow(ctx, s, stream.CachedInfo())
}

func (b *Bus) withRemedy(err error) error {
	switch {
	case hasCode(err, errCodeNoStorage):
		return fmt.Errorf("%w; raise NATS's max_file_store above %d MiB, or lower storage in Muster's configuration", err, b.sizing.Bytes>>20)
	case hasCode(err, errCodeNoPeers):
		return fmt.Errorf("%w; start more NATS servers, or lower replicas or storage in Muster's configuration", err)
	}
	return err
}

// shrinkAt is the most of a lower limit that a stream may hold when it is given that limit. NATS
// drops whatever is over a limit, so the rest is a margin for what arrives meanwhile.
const shrinkAt = 0.7

// lag is a stream that does not yet follow the sizing.
type lag struct {
	Stream
	// record is the stream's at the time. If it changes, another process has a later configuration.
	record string
}

func (b *Bus) follow(ctx context.Context, s Stream, info *jetstream.StreamInfo) error {
	config, want := info.Config, b.wanted(s)
	have := settingsOf(config)
	var last settings
	if err := json.Unmarshal([]byte(config.Metadata[settingsKey]), &last); err != nil {
		config, last = b.upgrade(s, config, want)
	}

	next, record := have, want
	if have.Replicas == last.Replicas {
		next.Replicas = want.Replicas
	}
	if have.Bytes == last.Bytes {
		next.Bytes = want.Bytes
	}
	if have.PerSubject == last.PerSubject {
		next.PerSubject = want.PerSubject
	}
	target := next.Bytes

	var obstacle error
	keepLimits := func() {
		next.Bytes, next.PerSubject, record.Bytes, record.PerSubject = have.Bytes, have.PerSubject, last.Bytes, last.PerSubject
	}
	if !s.History && wouldDrop(info.State, have, next) {
		obstacle = errors.New("it holds too much for a lower limit, and gets that once it holds less")
		keepLimits()
	}
	updated, err := b.update(ctx, info.Config, with(config, next, record))
	if hasCode(err, errCodeNotClustered) && b.sizing.Replicas == 0 {
		return err
	}
	// NATS may grant one of the two changes, and refuse the other.
	if refused(err) && next.Replicas != have.Replicas {
		obstacle, next.Replicas, record.Replicas = err, have.Replicas, last.Replicas
		updated, err = b.update(ctx, info.Config, with(config, next, record))
	}
	if refused(err) {
		obstacle = err
		keepLimits()
		updated, err = b.update(ctx, info.Config, with(config, next, record))
	}
	if err != nil && !refused(err) {
		return err
	}

	if target >= updated.MaxBytes {
		target = 0
	}
	b.gauge(s.Name).aim(target)
	_, known := b.behind[s.Name]
	delete(b.behind, s.Name)
	if obstacle != nil {
		b.behind[s.Name] = lag{Stream: s, record: updated.Metadata[settingsKey]}
	}
	if obstacle != nil && !known {
		b.log.Warn("a stream does not follow the configuration yet", "stream", s.Name, "why", b.withRemedy(obstacle))
	}
	return nil
}

func refused(err error) bool { return errors.As(err, new(*jetstream.APIError)) }

func wouldDrop(state jetstream.StreamState, have, next settings) bool {
	return next.Bytes < have.Bytes && float64(state.Bytes) > shrinkAt*float64(next.Bytes) ||
		next.PerSubject < have.PerSubject && float64(state.Msgs) > shrinkAt*float64(next.PerSubject)
}

// update returns the configuration that the stream is left with.
func (b *Bus) update(ctx context.Context, old, next jetstream.StreamConfig) (jetstream.StreamConfig, error) {
	if settingsOf(old) == settingsOf(next) && old.Metadata[settingsKey] == next.Metadata[settingsKey] {
		return old, nil
	}
	if _, err := b.js.UpdateStream(ctx, next); err != nil {
		return old, err
	}
	if from, to := settingsOf(old), settingsOf(next); from != to {
		b.log.Warn("changed a stream to follow the configuration", "stream", next.Name, "from", from, "to", to)
	}
	b.gauge(next.Name).expire()
	return next, nil
}

// KeepFollowing tries again, until ctx ends, to make the changes that [Bus.Ensure] could not.
func (b *Bus) KeepFollowing(ctx context.Context) {
	for pause := time.Second; ; pause = min(pause+pause/2, time.Minute) {
		select {
		case <-ctx.Done():
			return
		case <-time.After(pause):
		}
		b.followAgain(ctx)
	}
}

func (b *Bus) followAgain(ctx context.Context) {
	b.sizingMu.Lock()
	defer b.sizingMu.Unlock()
	for _, l := range slices.Collect(maps.Values(b.behind)) {
		stream, err := b.js.Stream(ctx, l.Name)
		if err != nil {
			continue // NATS is away
		}
		info := stream.CachedInfo()
		if info.Config.Metadata[settingsKey] != l.record {
			delete(b.behind, l.Name)
			b.gauge(l.Name).aim(0)
			continue
		}
		_ = b.follow(ctx, l.Stream, info) // it stays behind
	}
}

// upgrade takes a stream from before there were records. It returns the configuration with
// what this release needs, and the settings that the stream must have been made with.
func (b *Bus) upgrade(s Stream, config jetstream.StreamConfig, want settings) (jetstream.StreamConfig, settings) {
	share := s.Share
	switch s.Name {
	case events.Stream:
		share = 25 // it had that of Logs too
	case Uploads:
		config.Discard = s.Discard
	}
	text, _ := json.Marshal(b.unrecorded) // it has only numbers
	metadata := map[string]string{inferredKey: string(text)}
	maps.Copy(metadata, config.Metadata)
	config.Metadata = metadata
	// More replicas than are wanted may be an operator's doing, even if every stream has them.
	return config, settings{Replicas: min(b.unrecorded.Replicas, want.Replicas), Bytes: share.Of(b.unrecorded.Bytes), PerSubject: s.MaxMsgsPerSubject}
}

// inferSizing finds how the streams that have no record were made, by what most of
// them agree on. So an operator's change to a few can be told from a change of configuration.
func (b *Bus) inferSizing(ctx context.Context) (Sizing, error) {
	var replicas []int
	var bytes []int64
	for _, s := range streams() {
		stream, err := b.js.Stream(ctx, s.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return Sizing{}, fmt.Errorf("open stream %s: %w", s.Name, err)
		}
		config := stream.CachedInfo().Config
		var inferred Sizing
		if err := json.Unmarshal([]byte(config.Metadata[inferredKey]), &inferred); err == nil {
			return inferred, nil
		}
		if config.Metadata[settingsKey] == "" && !s.History {
			replicas = append(replicas, config.Replicas)
			bytes = append(bytes, config.MaxBytes/int64(s.Share)*100)
		}
	}
	return Sizing{Replicas: commonest(replicas), Bytes: commonest(bytes)}, nil
}

// presentBytes is the [Sizing.Bytes] that the store has now, or 0 if there is none. A process
// whose configuration leaves storage out must not shrink it.
func (b *Bus) presentBytes(ctx context.Context) (int64, error) {
	var bytes []int64
	for _, s := range streams() {
		stream, err := b.js.Stream(ctx, s.Name)
		if errors.Is(err, jetstream.ErrStreamNotFound) {
			continue
		}
		if err != nil {
			return 0, fmt.Errorf("open stream %s: %w", s.Name, err)
		}
		var record settings
		if json.Unmarshal([]byte(stream.CachedInfo().Config.Metadata[settingsKey]), &record) == nil {
			bytes = append(bytes, record.Bytes/int64(s.Share)*100)
		}
	}
	return cmp.Or(commonest(bytes), b.unrecorded.Bytes), nil
}

func commonest[T comparable](values []T) (best T) {
	counts := map[T]int{}
	for _, v := range values {
		counts[v]++
		if counts[v] > counts[best] {
			best = v
		}
	}
	return best
}

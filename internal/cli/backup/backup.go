// Package backup copies Muster's streams to a folder and back, as JetStream's own
// snapshots. A snapshot keeps each consumer's position, and each message's sequence, time
// and headers, and so also the message's TTL or schedule.
//
// A snapshot covers one stream, but a gang's record, events and timers are in several
// streams. So a backup is kept only if no service wrote while the backup was taken.
package backup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/renameio/v2"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// manifestFile is written last, so a folder without it is not a finished backup.
const manifestFile = "manifest.json"

// ErrServicesRunning means that the streams of a backup would not have been consistent with each other.
var ErrServicesRunning = errors.New("a service is running; stop them all first, and leave NATS up")

// Manifest describes a backup.
type Manifest struct {
	Format  int       `json:"format"`
	TakenAt time.Time `json:"takenAt"`
	Streams []Stream  `json:"streams"`
}

// Stream describes one stream's snapshot.
type Stream struct {
	Name     string `json:"name"`
	Messages uint64 `json:"messages"`
	Bytes    uint64 `json:"bytes"`
	// SHA256 is the checksum of the snapshot's file.
	SHA256 string `json:"sha256"`
	description
}

func snapshotPath(dir, stream string) string { return filepath.Join(dir, stream+".snapshot") }

// Save writes a backup to a folder that must not exist yet. If Save fails, it leaves no folder behind.
func Save(ctx context.Context, js jetstream.JetStream, dir string) (Manifest, error) {
	streams, err := listMusterStreams(ctx, js)
	if err != nil {
		return Manifest{}, err
	}
	if len(streams) == 0 {
		return Manifest{}, client.ErrNoMuster
	}
	if err := checkServicesStopped(ctx, js, streams); err != nil {
		return Manifest{}, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return Manifest{}, fmt.Errorf("%w; name a new folder, in one that exists", err)
	}
	manifest, err := saveStreams(ctx, js, dir, streams)
	if err != nil {
		return Manifest{}, errors.Join(err, os.RemoveAll(dir))
	}
	return manifest, nil
}

// saveStreams writes each stream's snapshot, checks that no service wrote meanwhile, and writes the manifest.
func saveStreams(ctx context.Context, js jetstream.JetStream, dir string, before []*jetstream.StreamInfo) (Manifest, error) {
	manifest := Manifest{Format: bus.Format, TakenAt: time.Now().UTC()}
	// Clients may still publish. The order of names puts submissions before uploads,
	// so the parts of each saved submission are saved too.
	for _, info := range before {
		stream, err := saveStream(ctx, js, dir, info.Config.Name)
		if err != nil {
			return Manifest{}, fmt.Errorf("save %s: %w", info.Config.Name, err)
		}
		manifest.Streams = append(manifest.Streams, stream)
	}
	after, err := listMusterStreams(ctx, js)
	if err != nil {
		return Manifest{}, err
	}
	if !slices.EqualFunc(before, after, isUnchangedByServices) {
		return Manifest{}, fmt.Errorf("the store changed during the backup, so %w", ErrServicesRunning)
	}
	content, err := json.MarshalIndent(manifest, "", "  ")
	if err != nil {
		return Manifest{}, err
	}
	return manifest, renameio.WriteFile(filepath.Join(dir, manifestFile), content, 0o600)
}

// isUnchangedByServices ignores new messages in the streams that clients and timers write to. That is safe,
// because a service that consumes a message from such a stream first writes the result to another stream.
func isUnchangedByServices(before, after *jetstream.StreamInfo) bool {
	if before.Config.Name != after.Config.Name {
		return false
	}
	writtenByClientsOrTimers := slices.Contains([]string{bus.Submissions, bus.Uploads, bus.Requests, bus.Work}, before.Config.Name)
	return writtenByClientsOrTimers || before.State.LastSeq == after.State.LastSeq
}

// saveStream writes one stream's snapshot. It takes the snapshot of the work stream again if a
// timer fired meanwhile, since the snapshot might then have neither the timer nor the timer's work.
func saveStream(ctx context.Context, js jetstream.JetStream, dir, name string) (Stream, error) {
	const maxTries = 20
	for range maxTries {
		saved, lastSeq, err := saveSnapshot(ctx, js, dir, name)
		if err != nil {
			return Stream{}, err
		}
		if name != bus.Work {
			return saved, nil
		}
		current, err := js.Stream(ctx, name)
		if err != nil {
			return Stream{}, err
		}
		if current.CachedInfo().State.LastSeq == lastSeq {
			return saved, nil
		}
	}
	return Stream{}, errors.New("it keeps changing, as timers fire; check that the services are stopped, and try again")
}

// checkServicesStopped only makes a backup fail early. The proof that a backup is consistent is [isUnchangedByServices].
func checkServicesStopped(ctx context.Context, js jetstream.JetStream, streams []*jetstream.StreamInfo) error {
	for _, info := range streams {
		if info.Config.Retention != jetstream.WorkQueuePolicy {
			continue // The consumers of other streams may belong to clients.
		}
		consumer, err := findPullingConsumer(ctx, js, info.Config.Name)
		if err != nil {
			return err
		}
		if consumer != "" {
			return fmt.Errorf("the consumer %s is in use, so %w", consumer, ErrServicesRunning)
		}
	}
	return nil
}

// findPullingConsumer returns the name of a consumer that has a pull request waiting, or "".
func findPullingConsumer(ctx context.Context, js jetstream.JetStream, streamName string) (string, error) {
	stream, err := js.Stream(ctx, streamName)
	if err != nil {
		return "", err
	}
	pulling := ""
	consumers := stream.ListConsumers(ctx)
	for consumer := range consumers.Info() {
		if consumer.NumWaiting > 0 {
			pulling = consumer.Name
		}
	}
	return pulling, consumers.Err()
}

// listMusterStreams returns Muster's streams, including those of its buckets, in the order of their names.
func listMusterStreams(ctx context.Context, js jetstream.JetStream) ([]*jetstream.StreamInfo, error) {
	// Only names are listed, because the server leaves a stream with no leader out of a list of descriptions.
	lister := js.StreamNames(ctx)
	var names []string
	for name := range lister.Name() {
		if isMusterStream(name) {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	var streams []*jetstream.StreamInfo
	for _, name := range names {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("open stream %s: %w", name, err)
		}
		streams = append(streams, stream.CachedInfo())
	}
	return streams, lister.Err()
}

func isMusterStream(name string) bool {
	return strings.HasPrefix(name, "MUSTER_") || strings.HasPrefix(name, "KV_MUSTER_")
}

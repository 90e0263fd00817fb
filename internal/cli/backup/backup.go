// Package backup copies Muster's streams to a folder and back, as JetStream's own
// snapshots. Those keep each message's sequence, time and headers, and so its TTL
// or schedule, and each consumer's position.
//
// A snapshot is of one stream, and a gang's record, events and timers are in
// several. So a backup is kept only if no service wrote while it was taken.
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

// manifestFile is written last, so a folder without it is no backup.
const manifestFile = "manifest.json"

// ErrServicesRunning means that a backup would not have been of one moment.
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
	// SHA256 is that of the snapshot's file.
	SHA256 string `json:"sha256"`
	description
}

func (s Stream) path(dir string) string { return filepath.Join(dir, s.Name+".snapshot") }

// Save makes the folder, which must not exist, and leaves none if it fails.
func Save(ctx context.Context, js jetstream.JetStream, dir string) (m Manifest, err error) {
	before, err := streams(ctx, js)
	if err != nil {
		return m, err
	} else if len(before) == 0 {
		return m, client.ErrNoMuster
	} else if err := checkStopped(ctx, js, before); err != nil {
		return m, err
	}
	if err := os.Mkdir(dir, 0o700); err != nil {
		return m, fmt.Errorf("%w; name a new folder, in one that exists", err)
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, os.RemoveAll(dir))
		}
	}()

	// Clients may go on publishing. The order of names puts submissions before
	// uploads, so each submission that is saved has its parts.
	m = Manifest{Format: bus.Format, TakenAt: time.Now().UTC()}
	for _, info := range before {
		s, err := saveStream(ctx, js, dir, info.Config.Name)
		if err != nil {
			return m, fmt.Errorf("save %s: %w", info.Config.Name, err)
		}
		m.Streams = append(m.Streams, s)
	}
	after, err := streams(ctx, js)
	if err != nil {
		return m, err
	} else if !slices.EqualFunc(before, after, untouched) {
		return m, fmt.Errorf("the store changed during the backup, so %w", ErrServicesRunning)
	}
	text, err := json.MarshalIndent(m, "", "  ")
	if err != nil {
		return m, err
	}
	return m, renameio.WriteFile(filepath.Join(dir, manifestFile), text, 0o600)
}

// untouched passes over the streams that clients and timers write. A service that
// takes a message from one of those first writes what follows from it to another.
func untouched(before, after *jetstream.StreamInfo) bool {
	return before.Config.Name == after.Config.Name && (before.State.LastSeq == after.State.LastSeq ||
		slices.Contains([]string{bus.Submissions, bus.Uploads, bus.Requests, bus.Work}, before.Config.Name))
}

// saveStream tries again if a timer fires meanwhile, since the snapshot might then
// have neither the timer nor its work.
func saveStream(ctx context.Context, js jetstream.JetStream, dir, name string) (Stream, error) {
	for range 20 {
		s := Stream{Name: name}
		state, err := s.download(ctx, js, dir)
		if err != nil || name != bus.Work {
			return s, err
		}
		if now, err := js.Stream(ctx, name); err != nil || now.CachedInfo().State.LastSeq == state.LastSeq {
			return s, err
		}
	}
	return Stream{}, errors.New("it keeps changing, as timers fire; check that the services are stopped, and try again")
}

// checkStopped only refuses early. What proves a backup whole is [untouched].
func checkStopped(ctx context.Context, js jetstream.JetStream, all []*jetstream.StreamInfo) error {
	for _, info := range all {
		if info.Config.Retention != jetstream.WorkQueuePolicy { // others have clients' consumers too
			continue
		}
		stream, err := js.Stream(ctx, info.Config.Name)
		if err != nil {
			return err
		}
		consumers, pulling := stream.ListConsumers(ctx), ""
		for consumer := range consumers.Info() {
			if consumer.NumWaiting > 0 {
				pulling = consumer.Name
			}
		}
		if err := consumers.Err(); err != nil {
			return err
		} else if pulling != "" {
			return fmt.Errorf("the consumer %s is in use, so %w", pulling, ErrServicesRunning)
		}
	}
	return nil
}

// streams lists Muster's, in the order of their names.
func streams(ctx context.Context, js jetstream.JetStream) (ours []*jetstream.StreamInfo, err error) {
	// A list of whole descriptions leaves out a stream that has no leader.
	names := js.StreamNames(ctx)
	var sorted []string
	for name := range names.Name() {
		sorted = append(sorted, name)
	}
	slices.Sort(sorted)
	for _, name := range slices.DeleteFunc(sorted, foreign) {
		stream, err := js.Stream(ctx, name)
		if err != nil {
			return nil, fmt.Errorf("open stream %s: %w", name, err)
		}
		ours = append(ours, stream.CachedInfo())
	}
	return ours, names.Err()
}

func foreign(stream string) bool {
	return !strings.HasPrefix(strings.TrimPrefix(stream, "KV_"), "MUSTER_")
}

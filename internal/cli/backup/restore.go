package backup

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// ErrNotEmpty means that a restore would have overwritten state.
var ErrNotEmpty = errors.New("a restore overwrites nothing; use an empty server, or first delete every MUSTER_* stream and bucket")

// Restore creates the streams of a backup on a server that has none of Muster's streams. Each
// stream gets the given number of replicas or, for 0, as many as it had. If Restore fails, it
// deletes the streams that it created, since the services would take a partial store for a whole store.
func Restore(ctx context.Context, js jetstream.JetStream, dir string, replicas int) (Manifest, error) {
	manifest, err := readManifest(dir)
	if err != nil {
		return Manifest{}, err
	}
	if err := verifySnapshots(dir, manifest); err != nil {
		return Manifest{}, err
	}
	existing, err := listMusterStreams(ctx, js)
	if err != nil {
		return Manifest{}, err
	}
	if len(existing) > 0 {
		return Manifest{}, fmt.Errorf("the server already has %s, and %w", existing[0].Config.Name, ErrNotEmpty)
	}
	created, err := restoreStreams(ctx, js, dir, manifest.Streams, replicas)
	if err != nil {
		return Manifest{}, errors.Join(err, deleteStreams(context.WithoutCancel(ctx), js, created))
	}
	return manifest, nil
}

// restoreStreams returns the names of the streams that it may have created, even if it fails.
func restoreStreams(ctx context.Context, js jetstream.JetStream, dir string, streams []Stream, replicas int) ([]string, error) {
	var created []string
	for _, stream := range streams {
		subject, err := beginRestore(ctx, js, stream, replicas)
		if err != nil {
			return created, fmt.Errorf("restore %s: %w", stream.Name, err)
		}
		created = append(created, stream.Name)
		if err := uploadSnapshot(ctx, js, subject, snapshotPath(dir, stream.Name)); err != nil {
			return created, fmt.Errorf("restore %s: %w", stream.Name, err)
		}
	}
	return created, nil
}

func deleteStreams(ctx context.Context, js jetstream.JetStream, names []string) error {
	for _, name := range names {
		err := js.DeleteStream(ctx, name)
		if err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("start no service until the streams of this restore are deleted; delete %s: %w", name, err)
		}
	}
	return nil
}

func readManifest(dir string) (Manifest, error) {
	var manifest Manifest
	content, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(content, &manifest)
	}
	switch {
	case err != nil:
		return Manifest{}, fmt.Errorf("%s is not a finished backup: %w", dir, err)
	case manifest.Format > bus.Format:
		return Manifest{}, fmt.Errorf("%s: %w", dir, bus.ErrNewerFormat)
	case len(manifest.Streams) == 0:
		return Manifest{}, fmt.Errorf("%s is not a backup: its %s lists no stream", dir, manifestFile)
	}
	return manifest, nil
}

// verifySnapshots checks every stream's name and checksum, so that nothing is restored from a damaged backup.
func verifySnapshots(dir string, manifest Manifest) error {
	for _, stream := range manifest.Streams {
		if !isMusterStream(stream.Name) || !events.ValidName(stream.Name) {
			return fmt.Errorf("%s is damaged: %q is not one of Muster's streams", dir, stream.Name)
		}
		path := snapshotPath(dir, stream.Name)
		sum, err := checksum(path)
		if err != nil {
			return err
		}
		if sum != stream.SHA256 {
			return fmt.Errorf("%s is damaged: its checksum is not the one in %s; use another copy", path, manifestFile)
		}
	}
	return nil
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	hash := sha256.New()
	_, err = io.Copy(hash, file)
	return hex.EncodeToString(hash.Sum(nil)), errors.Join(err, file.Close())
}

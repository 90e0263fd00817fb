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

// Restore gives each stream that many replicas, or with 0, as many as it had. If
// it fails it deletes the streams that it made, since services would take some
// of a store for all of it.
func Restore(ctx context.Context, js jetstream.JetStream, dir string, replicas int) (Manifest, error) {
	m, err := read(dir)
	if err != nil {
		return m, err
	}
	if existing, err := streams(ctx, js); err != nil {
		return m, err
	} else if len(existing) > 0 {
		return m, fmt.Errorf("the server already has %s, and %w", existing[0].Config.Name, ErrNotEmpty)
	}
	var made []string
	for _, s := range m.Streams {
		subject, err := s.offer(ctx, js, replicas)
		if err == nil {
			made = append(made, s.Name)
			err = upload(ctx, js, subject, s.path(dir))
		}
		if err != nil {
			return m, errors.Join(fmt.Errorf("restore %s: %w", s.Name, err), undo(context.WithoutCancel(ctx), js, made))
		}
	}
	return m, nil
}

func undo(ctx context.Context, js jetstream.JetStream, made []string) error {
	for _, name := range made {
		if err := js.DeleteStream(ctx, name); err != nil && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return fmt.Errorf("start no service until the streams of this restore are deleted; delete %s: %w", name, err)
		}
	}
	return nil
}

// read checks the whole backup, before any of it is restored.
func read(dir string) (m Manifest, err error) {
	text, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	switch {
	case err != nil:
		return m, fmt.Errorf("%s is not a finished backup: %w", dir, err)
	case m.Format > bus.Format:
		return m, fmt.Errorf("%s: %w", dir, bus.ErrNewerFormat)
	case len(m.Streams) == 0:
		return m, fmt.Errorf("%s is not a backup: its %s lists no stream", dir, manifestFile)
	}
	for _, s := range m.Streams {
		if foreign(s.Name) || !events.ValidName(s.Name) {
			return m, fmt.Errorf("%s is damaged: %q is not one of Muster's streams", dir, s.Name)
		}
		if sum, err := checksum(s.path(dir)); err != nil {
			return m, err
		} else if sum != s.SHA256 {
			return m, fmt.Errorf("%s is damaged: its checksum is not the one in %s; use another copy", s.path(dir), manifestFile)
		}
	}
	return m, nil
}

func checksum(path string) (string, error) {
	file, err := os.Open(path)
	if err != nil {
		return "", err
	}
	sum := sha256.New()
	_, err = io.Copy(sum, file)
	return hex.EncodeToString(sum.Sum(nil)), errors.Join(err, file.Close())
}

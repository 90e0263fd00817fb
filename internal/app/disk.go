package app

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"
)

const (
	// roomToStart is how much of a disk must be free before NATS is started on it.
	roomToStart = 4 << 20
	diskPoll    = 500 * time.Millisecond
)

// saysDiskFull must go by the text, because NATS passes on only the text of a system error.
func saysDiskFull(text string) bool {
	return strings.Contains(text, syscall.ENOSPC.Error()) || strings.Contains(text, syscall.EDQUOT.Error())
}

// WhenRoom calls write until it no longer fails for a full disk, or ctx ends.
func WhenRoom(ctx context.Context, log *slog.Logger, write func() error) error {
	logged := false
	for {
		err := write()
		if err == nil || !saysDiskFull(err.Error()) {
			return err
		}
		if !logged {
			logged = true
			log.Error("the disk is full; Muster goes on once there is room", "error", err)
		}
		select {
		case <-ctx.Done():
			return err
		case <-time.After(diskPoll):
		}
	}
}

// CheckRoom fails unless a folder's disk has room for NATS to start. It writes a file and removes it.
// The free space that a file system reports would leave out quotas, and the blocks that it keeps for root.
func CheckRoom(dir string) error {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return err
	}
	path := filepath.Join(dir, "room-check")
	err := os.WriteFile(path, make([]byte, roomToStart), 0o600)
	return errors.Join(err, os.RemoveAll(path))
}

package local

import (
	"encoding/json"
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
)

// Only the user who runs Muster may read a member's command and output, or ask for a process to be run.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

const (
	// pollInterval is how often the shim, the runner and the watcher check the folder for changes.
	// They poll because file notifications do not cross every kind of container volume.
	pollInterval = 50 * time.Millisecond
	// diskFullRetry is how often a write that found the disk full is tried again.
	diskFullRetry = 250 * time.Millisecond
)

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

// writeJSON replaces the file atomically.
func writeJSON(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, fileMode, renameio.WithTempDir(filepath.Dir(path)))
}

func isDiskFull(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// ignore returns nil if err is the harmless error, and err otherwise.
func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

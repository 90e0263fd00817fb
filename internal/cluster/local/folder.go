package local

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"time"

	"github.com/gofrs/flock"
	"github.com/google/renameio/v2"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// Only the owner may read a member's command and output, or ask for a process.
const (
	dirMode  = 0o700
	fileMode = 0o600
)

// home is a cluster's folder.
type home string

func (h home) path(parts ...string) string {
	return filepath.Join(append([]string{string(h)}, parts...)...)
}

func (h home) member(a cluster.Attempt, rank int) folder {
	return folder(h.path("gangs", a.String(), strconv.Itoa(rank)))
}

// ranks lists the members that have a folder.
func (h home) ranks(a cluster.Attempt) (ranks []int, err error) {
	entries, err := os.ReadDir(h.path("gangs", a.String()))
	for _, entry := range entries {
		if rank, err := strconv.Atoi(entry.Name()); err == nil {
			ranks = append(ranks, rank)
		}
	}
	return ranks, ignore(err, fs.ErrNotExist)
}

// folder is one member's.
type folder string

func (f folder) path(name string) string { return filepath.Join(string(f), name) }

func (f folder) home() home { return home(f.path("../../..")) }

// attempt is the name of the member's.
func (f folder) attempt() string { return filepath.Base(filepath.Dir(string(f))) }

// usagePath is where the member's summary is kept, which outlasts its folder.
func (f folder) usagePath() string {
	return f.home().path("usage", f.attempt()+"@"+filepath.Base(string(f)))
}

const (
	claimedByShim = "shim"
	claimedByStop = "stop"
)

// claim reports whether by is the first to claim the member.
func (f folder) claim(by string) (bool, error) {
	err := os.Symlink(by, f.path("claim"))
	return err == nil, ignore(err, fs.ErrExist)
}

func (f folder) claimant() (string, error) {
	by, err := os.Readlink(f.path("claim"))
	return by, ignore(err, fs.ErrNotExist)
}

// ring tells the cluster's watcher that the member's attempt has changed. With
// os.O_CREATE it hangs the bell up first; that stays until the attempt has ended.
func (f folder) ring(create int) error {
	bell, err := os.OpenFile(f.home().path("active", f.attempt()), os.O_WRONLY|os.O_APPEND|create, fileMode)
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	_, err = bell.WriteString(".")
	return errors.Join(err, bell.Close())
}

// status is the content of status.json.
type status struct {
	Node string `json:"node"`
	gang.Status
}

// refuse ends a member for which no shim can be launched, as a shim would have.
func (f folder) refuse(why error) error {
	if by, err := f.claimant(); by != "" || err != nil {
		return err
	}
	if err := f.write("status.json", status{Status: gang.Status{State: events.MemberFailed, Message: why.Error(), EndedAt: time.Now().UTC()}}); err != nil {
		return err
	}
	_, err := f.claim(claimedByShim)
	return errors.Join(err, f.ring(os.O_CREATE))
}

func (f folder) stop() error {
	if err := os.MkdirAll(string(f), dirMode); err != nil {
		return err
	}
	_, err := f.claim(claimedByStop)
	return errors.Join(err, os.WriteFile(f.path("stop"), nil, fileMode), f.ring(os.O_CREATE))
}

// observe works out the member's state from its folder alone.
func (f folder) observe() (s status, err error) {
	by, err := f.claimant()
	switch {
	case err != nil:
		return s, err
	case by == "":
		s.State = events.MemberPending
		return s, nil
	case by == claimedByStop:
		s.State = events.MemberStopped
		return s, nil
	}
	// The shim writes its last status before it lets go, so look in that order.
	lock := flock.New(f.path("lock"))
	free, err := lock.TryRLock()
	err = errors.Join(err, lock.Close())
	if err != nil {
		return s, err
	}
	s.State = events.MemberPending
	err = f.read("status.json", &s)
	// A status that is missing or damaged says nothing. One that cannot be read just now may say "succeeded".
	if _, unreadable := errors.AsType[*fs.PathError](err); unreadable && !errors.Is(err, fs.ErrNotExist) {
		return s, err
	}
	if free && !s.State.Ended() {
		s.State, s.Reason = events.MemberFailed, events.ReasonMemberLost
		s.EndedAt = later(s.StartedAt, f.lastSignOfLife())
		s.Message = "its shim ended with no exit status; it was killed, or the host restarted"
	}
	return s, nil
}

// lastSignOfLife is the best estimate of when a lost member ended. A guard that killed it
// has touched the lock. If the host went down, its summary is at most some seconds older.
func (f folder) lastSignOfLife() (last time.Time) {
	for _, path := range []string{f.path("lock"), f.path("log"), f.usagePath()} {
		if info, err := os.Stat(path); err == nil {
			last = later(last, info.ModTime().UTC())
		}
	}
	return last
}

func (f folder) read(name string, v any) error { return readJSON(f.path(name), v) }

func (f folder) write(name string, v any) error { return writeJSON(f.path(name), v) }

func readJSON(path string, v any) error {
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return json.Unmarshal(data, v)
}

func writeJSON(path string, v any) error {
	data, err := json.Marshal(v)
	if err != nil {
		return err
	}
	return renameio.WriteFile(path, data, fileMode, renameio.WithTempDir(filepath.Dir(path)))
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

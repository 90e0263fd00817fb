package local

import (
	"encoding/json"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/gofrs/flock"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

// The names in a member's folder. The package comment describes them.
const (
	processFile = "process.json"
	lockFile    = "lock"
	takenLink   = "claim"
	statusFile  = "status.json"
	stopFile    = "stop"
	logFile     = "log"
	// newUsageFile is where a summary is written before it is moved to the cluster's usageDir.
	newUsageFile = "usage"
)

// memberDir is the absolute path of a member's folder.
type memberDir string

func (m memberDir) path(name string) string { return filepath.Join(string(m), name) }

func (m memberDir) clusterDir() clusterDir { return clusterDir(m.path("../../..")) }

func (m memberDir) attemptName() string { return filepath.Base(filepath.Dir(string(m))) }

// fileName stands for the member in the cluster's launchDir and usageDir. It is <attempt>@<rank>.
func (m memberDir) fileName() string { return m.attemptName() + "@" + filepath.Base(string(m)) }

// usagePath is where the member's summary is kept. The summary outlasts the member's folder.
func (m memberDir) usagePath() string { return m.clusterDir().path(usageDir, m.fileName()) }

// taker says who came first to a member: a shim, which runs it, or a stop, which keeps it from ever running.
type taker string

const (
	notTaken    taker = ""
	takenByShim taker = "shim"
	takenByStop taker = "stop"
)

// take reports whether the caller is the first to take the member. Creating a link is atomic, so exactly one caller is.
func (m memberDir) take(by taker) (first bool, err error) {
	if err := os.Symlink(string(by), m.path(takenLink)); err != nil {
		return false, ignore(err, fs.ErrExist)
	}
	return true, nil
}

func (m memberDir) takenBy() (taker, error) {
	target, err := os.Readlink(m.path(takenLink))
	return taker(target), ignore(err, fs.ErrNotExist)
}

// markActive creates the attempt's activity file if it is missing, and tells the watcher of a change.
func (m memberDir) markActive() error { return m.appendToActivityFile(os.O_CREATE) }

// markChanged tells the watcher of a change. It does nothing once the watcher has removed the activity file.
func (m memberDir) markChanged() error { return m.appendToActivityFile(0) }

func (m memberDir) appendToActivityFile(extraOpenFlags int) error {
	path := m.clusterDir().path(activeDir, m.attemptName())
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|extraOpenFlags, fileMode)
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	_, err = file.WriteString(".")
	return errors.Join(err, file.Close())
}

// memberStatus is the content of status.json.
type memberStatus struct {
	Node string `json:"node"`
	gang.Status
}

// recordLaunchFailure ends a member for which no shim can be launched. It leaves the folder as a failed shim would.
func (m memberDir) recordLaunchFailure(cause error) error {
	by, err := m.takenBy()
	if err != nil {
		return err
	}
	if by != notTaken {
		return nil
	}
	failed := gang.Status{State: events.MemberFailed, Message: cause.Error(), EndedAt: time.Now().UTC()}
	if err := writeJSON(m.path(statusFile), memberStatus{Status: failed}); err != nil {
		return err
	}
	_, takeErr := m.take(takenByShim)
	markErr := m.markActive()
	return errors.Join(takeErr, markErr)
}

// requestStop keeps a member that is not taken from ever starting, and otherwise asks its shim to stop it.
func (m memberDir) requestStop() error {
	if err := os.MkdirAll(string(m), dirMode); err != nil {
		return err
	}
	_, takeErr := m.take(takenByStop)
	writeErr := os.WriteFile(m.path(stopFile), nil, fileMode)
	markErr := m.markActive()
	return errors.Join(takeErr, writeErr, markErr)
}

func (m memberDir) stopRequested() bool {
	_, err := os.Stat(m.path(stopFile))
	return err == nil
}

// observe works out the member's status from its folder alone.
func (m memberDir) observe() (memberStatus, error) {
	by, err := m.takenBy()
	switch {
	case err != nil:
		return memberStatus{}, err
	case by == notTaken:
		return memberStatus{Status: gang.Status{State: events.MemberPending}}, nil
	case by == takenByStop:
		return memberStatus{Status: gang.Status{State: events.MemberStopped}}, nil
	}
	// The lock is tried before the status is read, because a shim writes its last status before it releases the lock.
	// In the other order, a member that ended between the two steps would look lost.
	shimGone, err := m.lockIsFree()
	if err != nil {
		return memberStatus{}, err
	}
	status, err := m.readStatus()
	if err != nil {
		return memberStatus{}, err
	}
	if shimGone && !status.State.Ended() {
		status.State = events.MemberFailed
		status.Reason = events.ReasonMemberLost
		status.Message = "its shim ended with no exit status; it was killed, or the host restarted"
		status.EndedAt = laterOf(status.StartedAt, m.lastSignOfLife())
	}
	return status, nil
}

func (m memberDir) lockIsFree() (bool, error) {
	lock := flock.New(m.path(lockFile))
	free, err := lock.TryRLock()
	return free, errors.Join(err, lock.Close())
}

// readStatus takes a file that is missing or damaged as a pending member. A file that cannot be read
// at this moment is an error, because it may say that the member has succeeded.
func (m memberDir) readStatus() (memberStatus, error) {
	status := memberStatus{Status: gang.Status{State: events.MemberPending}}
	data, err := os.ReadFile(m.path(statusFile))
	if err != nil {
		return status, ignore(err, fs.ErrNotExist)
	}
	_ = json.Unmarshal(data, &status)
	return status, nil
}

// lastSignOfLife is the best estimate of when a lost member ended. If a guard killed the member, the guard has
// set the lock's time. If the host went down, the member's summary was saved at most some seconds before.
func (m memberDir) lastSignOfLife() time.Time {
	var last time.Time
	for _, path := range []string{m.path(lockFile), m.path(logFile), m.usagePath()} {
		if info, err := os.Stat(path); err == nil {
			last = laterOf(last, info.ModTime().UTC())
		}
	}
	return last
}

func laterOf(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

package place

import (
	"context"
	"errors"
	"time"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/placement/predict"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/state/kv"
)

const (
	// saveInterval bounds what a successor must read again, and what is lost if those records are gone by then.
	saveInterval = 30 * time.Second
	// catchUpTime is how long a new owner reads finished records before its first round. It reads any others beside
	// its rounds: a pool that has just become responsive may have a week of them.
	catchUpTime = 2 * time.Second
	// maxFillToSave leaves the rest of the control bucket to leases and plans, which a pool cannot do without.
	maxFillToSave = 0.75
	// maxRunsBytes is about the most that one submitter's runs take in JSON.
	maxRunsBytes = 300
)

// SavedHistory is a responsive pool's history, as of one revision of the finished records.
//
// Those records are the log, and this only a checkpoint of it. So a gang's end needs no write, a successor learns
// each later end exactly once, and a deposed owner that saves late does no harm: it only moves the checkpoint back.
type SavedHistory struct {
	Through uint64         `json:"through"`
	Runs    []predict.Runs `json:"runs"`
}

func historyKey(pool string) string { return "history." + pool }

// learner keeps the history of a pool with the responsive order, for one term.
type learner struct {
	*owner
	control *kv.Bucket

	// history and through, the revision of the last finished record that was read, are guarded by the owner's lock.
	history *predict.History
	through uint64
	// savedThrough is the revision in the last checkpoint.
	savedThrough uint64
}

// restore gives the engine the saved history, and what has ended since. The caller has the owner's lock.
func (l *learner) restore(ctx context.Context) error {
	saved, _, err := kv.Find[SavedHistory](ctx, l.control, historyKey(l.Pool))
	if errors.Is(err, kv.ErrUnreadable) {
		l.Log.Warn("predicting from the finished gangs alone", "pool", l.Pool, "error", err)
		saved, err = SavedHistory{}, nil
	}
	if err != nil {
		return err
	}
	newest, err := l.Gangs.FinishedRevision(ctx)
	if err != nil {
		return err
	}
	l.history = predict.Restore(saved.Runs)
	l.through = min(saved.Through, newest) // the finished records may have gone back to an older copy
	l.savedThrough = saved.Through
	l.engine.SetHistory(l.history)

	deadline := time.Now().Add(catchUpTime)
	return l.Gangs.ScanFinished(ctx, l.through, func(revision uint64, r *gang.Record) error {
		if time.Now().After(deadline) {
			return bus.ErrStop
		}
		l.learn(revision, r)
		return nil
	})
}

// follow learns from each gang that ends, until ctx does.
func (l *learner) follow(ctx context.Context) error {
	// Once restore has returned, only this loop changes through.
	return l.Gangs.WatchFinished(ctx, l.through, func(revision uint64, r *gang.Record) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		before := l.history.Revision()
		l.learn(revision, r)
		if l.history.Revision() != before {
			l.wakeAt(time.Now()) // the line may have a new head
		}
		return nil
	})
}

func (l *learner) learn(revision uint64, r *gang.Record) {
	l.through = revision
	if ran, counts := r.OwnRunTime(); counts && r.Pool == l.Pool {
		l.history.Add(predict.Key{Queue: r.Queue, Submitter: r.Submitter, TimeLimit: r.TimeLimit()}, ran)
	}
}

// save writes a checkpoint, if a gang has ended since the last.
func (l *learner) save(ctx context.Context) error {
	l.mu.Lock()
	through, history := l.through, l.history.Clone()
	l.mu.Unlock()
	if through == l.savedThrough {
		return nil
	}
	saved := SavedHistory{Through: through, Runs: history.Snapshot()}
	usage, err := l.Bus.Usage(ctx, l.control.Stream())
	if err != nil {
		return err
	}
	if usage.Fill(int64(len(saved.Runs))*maxRunsBytes) > maxFillToSave {
		return errors.New("the control bucket is too full; raise storage")
	}
	_, err = kv.Update(ctx, l.control, historyKey(l.Pool), 0, func(stored *SavedHistory) bool {
		*stored = saved
		return true
	})
	if err == nil {
		l.savedThrough = through
	}
	return err
}

// trySave only logs a failure, so that the next try waits for the interval. The finished records still have the runs.
func (l *learner) trySave(ctx context.Context) error {
	if err := l.save(ctx); err != nil && ctx.Err() == nil {
		l.Log.Warn("the history of run times is not saved", "pool", l.Pool, "error", err)
	}
	return nil
}

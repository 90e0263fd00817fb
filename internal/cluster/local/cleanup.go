package local

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/gang"
)

const (
	// folderRetention is how long the folders of a gang that has ended are kept.
	folderRetention = 7 * 24 * time.Hour
	// summaryRetention is longer, since advice looks further back than a week.
	summaryRetention = 30 * 24 * time.Hour
)

// CleanUp removes the folders, logs included, of gangs that ended a week ago,
// and the summaries of usage that are a month old.
func (c *Cluster) CleanUp(ctx context.Context, live cluster.Live) error {
	attempts, err := c.dir.attemptsIn(gangsDir)
	if err != nil {
		return err
	}
	byGang := map[gang.Ref][]cluster.Attempt{}
	for _, a := range attempts {
		byGang[a.Ref] = append(byGang[a.Ref], a)
	}
	for _, ofGang := range byGang {
		if err := c.removeGangIfExpired(ctx, live, ofGang); err != nil {
			return err
		}
	}
	return c.removeExpiredSummaries()
}

// removeGangIfExpired removes all of a gang's attempts together, once every one has expired. It keeps them
// while the gang has a live record, because after a long outage the members' ends may have yet to be recorded.
func (c *Cluster) removeGangIfExpired(ctx context.Context, live cluster.Live, attempts []cluster.Attempt) error {
	for _, a := range attempts {
		if !c.isExpired(a) {
			return nil
		}
	}
	record, err := live(ctx, attempts[0].Ref)
	if err != nil {
		return err
	}
	if record.Exists() {
		return nil
	}
	for _, a := range attempts {
		if err := os.RemoveAll(c.dir.attemptPath(a)); err != nil {
			return err
		}
	}
	return nil
}

// isExpired counts from when the watcher saw the attempt end. At that moment the watcher
// removed the activity file, and set the time of the attempt's folder.
func (c *Cluster) isExpired(a cluster.Attempt) bool {
	if _, err := os.Stat(c.dir.activityPath(a)); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	info, err := os.Stat(c.dir.attemptPath(a))
	if err != nil || time.Since(info.ModTime()) < folderRetention {
		return false
	}
	members, err := c.dir.observeMembers(a)
	if err != nil {
		return false
	}
	for _, member := range members {
		if member.State == events.MemberRunning || time.Since(member.EndedAt) < folderRetention {
			return false
		}
	}
	return true
}

func (c *Cluster) removeExpiredSummaries() error {
	entries, err := os.ReadDir(c.dir.path(usageDir))
	if err != nil {
		return ignore(err, fs.ErrNotExist)
	}
	var errs []error
	for _, entry := range entries {
		info, err := entry.Info()
		if err == nil && time.Since(info.ModTime()) > summaryRetention {
			errs = append(errs, os.RemoveAll(c.dir.path(usageDir, entry.Name())))
		}
	}
	return errors.Join(errs...)
}

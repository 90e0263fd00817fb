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

// retention is how long the folders of a gang that has ended are kept.
const retention = 7 * 24 * time.Hour

// CleanUp removes the folders, logs included, of gangs that ended a week ago,
// and the summaries of usage that are a month old.
func (c *Cluster) CleanUp(ctx context.Context, live cluster.Live) error {
	entries, err := os.ReadDir(c.home.path("gangs"))
	if err != nil {
		return err
	}
	gangs := map[gang.Ref][]cluster.Attempt{}
	for _, entry := range entries {
		if a, ok := cluster.ParseAttempt(entry.Name()); ok {
			gangs[a.Ref] = append(gangs[a.Ref], a)
		}
	}
	for _, attempts := range gangs {
		if err := c.tidyGang(ctx, live, attempts); err != nil {
			return err
		}
	}
	return c.tidyUsage()
}

// tidyGang keeps every attempt for as long as any, and while the gang has a live
// record: after a long outage, its members' ends may have yet to be recorded.
func (c *Cluster) tidyGang(ctx context.Context, live cluster.Live, attempts []cluster.Attempt) error {
	for _, a := range attempts {
		if !c.expired(a) {
			return nil
		}
	}
	r, err := live(ctx, attempts[0].Ref)
	if err != nil || r.State != "" {
		return err
	}
	for _, a := range attempts {
		if err := os.RemoveAll(c.home.path("gangs", a.String())); err != nil {
			return err
		}
	}
	return nil
}

// expired counts from when the attempt's end was seen, which is when its bell was taken down.
func (c *Cluster) expired(a cluster.Attempt) bool {
	if _, err := os.Stat(c.home.path("active", a.String())); !errors.Is(err, fs.ErrNotExist) {
		return false
	}
	info, err := os.Stat(c.home.path("gangs", a.String()))
	if err != nil || time.Since(info.ModTime()) < retention {
		return false
	}
	members, err := c.members(a)
	for _, m := range members {
		if m.State == events.MemberRunning || time.Since(m.EndedAt) < retention {
			return false
		}
	}
	return err == nil
}

package local

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// The names in a cluster's folder. The package comment describes them.
const (
	idLink       = "id"
	gangsDir     = "gangs"
	activeDir    = "active"
	launchDir    = "launch"
	usageDir     = "usage"
	gpusFile     = "gpus.json"
	gpusLockFile = "gpus.lock"
)

// Dir is a cluster's folder under a data folder. Each installation has folders of its own,
// or one installation would stop another's members as strays.
func Dir(data, installation, cluster string) string {
	return filepath.Join(data, "clusters", installation, cluster)
}

// clusterDir is the absolute path of a cluster's folder.
type clusterDir string

func (d clusterDir) path(parts ...string) string {
	return filepath.Join(string(d), filepath.Join(parts...))
}

func (d clusterDir) attemptPath(a cluster.Attempt) string { return d.path(gangsDir, a.String()) }

// activityPath is the attempt's activity file. The file exists from when a member is first taken
// until the watcher has seen every member end.
func (d clusterDir) activityPath(a cluster.Attempt) string { return d.path(activeDir, a.String()) }

func (d clusterDir) member(a cluster.Attempt, rank int) memberDir {
	return memberDir(filepath.Join(d.attemptPath(a), strconv.Itoa(rank)))
}

// attemptsIn lists the attempts that have an entry in gangsDir or activeDir.
func (d clusterDir) attemptsIn(subdir string) ([]cluster.Attempt, error) {
	entries, err := os.ReadDir(d.path(subdir))
	if err != nil {
		return nil, err
	}
	var attempts []cluster.Attempt
	for _, entry := range entries {
		if a, ok := cluster.ParseAttempt(entry.Name()); ok {
			attempts = append(attempts, a)
		}
	}
	return attempts, nil
}

// ranks lists the attempt's members that have a folder, in order.
func (d clusterDir) ranks(a cluster.Attempt) ([]int, error) {
	entries, err := os.ReadDir(d.attemptPath(a))
	if err != nil {
		return nil, ignore(err, fs.ErrNotExist)
	}
	var ranks []int
	for _, entry := range entries {
		if rank, err := strconv.Atoi(entry.Name()); err == nil {
			ranks = append(ranks, rank)
		}
	}
	slices.Sort(ranks)
	return ranks, nil
}

// observeMembers returns the status of each of the attempt's members that has a folder, by rank.
func (d clusterDir) observeMembers(a cluster.Attempt) (map[int]memberStatus, error) {
	ranks, err := d.ranks(a)
	if err != nil {
		return nil, err
	}
	statuses := make(map[int]memberStatus, len(ranks))
	for _, rank := range ranks {
		status, err := d.member(a, rank).observe()
		if err != nil {
			return nil, err
		}
		statuses[rank] = status
	}
	return statuses, nil
}

package history

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// These match lines of slurmctld's log, which has milliseconds where a job's own times are whole seconds.
var (
	// Slurm's main scheduler and its backfill scheduler each have their own words for a grant.
	grantLine = regexp.MustCompile(`^\[(\S+)\] .*(?:Allocate JobId=(\d+) NodeList=|Started JobId=(\d+) in \S+ on )(\S+)`)
	endLine   = regexp.MustCompile(`^\[(\S+)\] _job_complete: JobId=(\d+) done`)
)

// gangInJobName matches the gang's id in the name of one of Muster's Slurm jobs.
var gangInJobName = regexp.MustCompile(`\b[0-9A-Z]{26}\b`)

// SlurmCrash is a kill -9 of slurmctld. It saves its jobs only every few seconds, and forgets what it has done since.
type SlurmCrash struct {
	// UnsavedFrom is a time from which changes may not have been saved.
	UnsavedFrom time.Time
	// At is after slurmctld had died.
	At time.Time
}

// ReadAllocations returns the grants in slurmctld's log, in order.
func ReadAllocations(log string, crashes []SlurmCrash) ([]Allocation, error) {
	var allocations []Allocation
	open := map[string]int{} // an index in allocations, by the job's id
	for line := range strings.Lines(log) {
		if match := grantLine.FindStringSubmatch(line); match != nil {
			allocation, err := newAllocation(match[1], match[2]+match[3], match[4], crashes)
			if err != nil {
				return nil, err
			}
			open[allocation.Job] = len(allocations)
			allocations = append(allocations, allocation)
		}
		match := endLine.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		ended, err := time.Parse(time.RFC3339, match[1])
		if err != nil {
			return nil, err
		}
		if i, found := open[match[2]]; found {
			allocations[i].Ended = ended
			delete(open, match[2])
		}
	}
	return allocations, nil
}

func newAllocation(at, job, hostList string, crashes []SlurmCrash) (Allocation, error) {
	granted, err := time.Parse(time.RFC3339, at)
	if err != nil {
		return Allocation{}, err
	}
	nodes, err := expandHostList(hostList)
	allocation := Allocation{Job: job, Nodes: nodes, Granted: granted}
	for _, crash := range crashes {
		if allocation.Forgotten.IsZero() && granted.After(crash.UnsavedFrom) && granted.Before(crash.At) {
			allocation.Forgotten = crash.At
		}
	}
	return allocation, err
}

// expandHostList expands a list of nodes that have one prefix, such as n3 or n[1-3,5].
func expandHostList(list string) ([]string, error) {
	prefix, ranges, hasRanges := strings.Cut(strings.TrimSuffix(list, "]"), "[")
	if !hasRanges {
		return []string{list}, nil
	}
	var nodes []string
	for numbers := range strings.SplitSeq(ranges, ",") {
		from, to, isRange := strings.Cut(numbers, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(from)
		last, lastErr := strconv.Atoi(to)
		if firstErr != nil || lastErr != nil {
			return nil, fmt.Errorf("slurmctld's log has %s, which is not a list of nodes with one prefix", list)
		}
		for number := first; number <= last; number++ {
			nodes = append(nodes, prefix+strconv.Itoa(number))
		}
	}
	return nodes, nil
}

// ReadSlurmJobs returns the jobs in the output of squeue --noheader --format="%A %j". None of them has been removed.
func ReadSlurmJobs(queue string) []Object {
	var jobs []Object
	for line := range strings.Lines(queue) {
		id, name, _ := strings.Cut(line, " ")
		jobs = append(jobs, Object{Kind: SlurmJobKind, Name: id, Gang: gangInJobName.FindString(name)})
	}
	return jobs
}

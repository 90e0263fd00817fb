package local

import (
	"encoding/json"
	"io"
	"os"
	"syscall"
	"time"
)

// Any member could have written a summary's file, so a file that exceeds one of these limits is not believed.
const (
	maxSummaryBytes = 1 << 20
	// maxNameBytes is for the names of the gang, namespace and role together.
	maxNameBytes = 4096
	maxMemberAge = 20 * 365 * 24 * time.Hour
	// maxAmount is more than any member uses, in thousandths of a core or in bytes.
	maxAmount = 1 << 50
)

// saveSummary replaces the member's summary. It does not sync the file, because hundreds of members save
// all the time, and a summary that a power cut damages is merely left out.
func (m memberDir) saveSummary(s summary) error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(m.path(newUsageFile), data, fileMode); err != nil {
		return err
	}
	return os.Rename(m.path(newUsageFile), m.usagePath())
}

// readSummary reads a summary, and reports whether the file is one that a shim could have written.
func readSummary(path string) (summary, bool) {
	// The file may have been replaced by a link or a pipe since it was listed.
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
	if err != nil {
		return summary{}, false
	}
	defer func() { _ = file.Close() }()
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return summary{}, false
	}
	var s summary
	if err := json.NewDecoder(io.LimitReader(file, maxSummaryBytes)).Decode(&s); err != nil {
		return summary{}, false
	}
	return s, s.isPlausible()
}

func (s *summary) isPlausible() bool {
	namesValid := s.Gang != "" && len(s.Gang)+len(s.Namespace)+len(s.Role) <= maxNameBytes
	requestsValid := s.CPU >= 0 && s.Memory >= 0
	if s.Format != summaryFormat || !namesValid || !requestsValid || len(s.Spans) > maxSpans {
		return false
	}
	for _, span := range s.Spans {
		if !span.isPlausible() {
			return false
		}
	}
	return true
}

func (s span) isPlausible() bool {
	timesValid := s.To.After(s.From) && time.Since(s.From) <= maxMemberAge && time.Until(s.To) <= time.Minute
	return timesValid && s.CPU.isPlausible() && s.Memory.isPlausible()
}

func (h histogram) isPlausible() bool {
	if len(h.Seconds) == 0 || h.Peak < 0 || h.Peak > maxAmount {
		return false
	}
	peakBucket := bucketOf(h.Peak)
	for bucket, seconds := range h.Seconds {
		bucketValid := bucket >= 0 && bucket <= peakBucket
		secondsValid := seconds >= 0 && seconds <= maxMemberAge.Seconds()
		if !bucketValid || !secondsValid {
			return false
		}
	}
	return true
}

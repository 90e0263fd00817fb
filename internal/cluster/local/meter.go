package local

import (
	"syscall"
	"time"
)

const (
	// sampleEvery is long enough for the kernel's clock ticks to give CPU to a hundredth of a core.
	sampleEvery = time.Second
	// firstLook doubles until the first sample, to catch the memory of a brief member.
	firstLook = 2 * time.Millisecond
	// Over less time than this, merely starting a program would count as a whole core.
	shortestRate = 100 * time.Millisecond
	// saveEvery applies once a member is that old. Until then, each sample is saved.
	saveEvery = 10 * time.Second
)

// reading is what a member's live processes show at one moment.
type reading struct {
	// cpu includes that of the children that they have waited for.
	cpu    time.Duration
	memory int64
	// peak is the most memory that any one of them has had.
	peak int64
	// found is false if the system shows no processes.
	found bool
}

// mark is the CPU time that a member had used by some moment.
type mark struct {
	at  time.Time
	cpu time.Duration
}

// meter turns readings of a member into its summary.
type meter struct {
	summary
	began, saved time.Time
	// last ends the newest sample, and before begins it.
	before, last mark
	// reaped is the CPU time of the processes that the shim itself has waited for.
	reaped time.Duration
	// fell says that the previous reading had less CPU time than the one before.
	fell bool
	// memory is the most seen since the last sample, and sampled is that sample's.
	memory, sampled int64
	// peak is the most that one process has had, and recorded how much of that the summary knows.
	peak, recorded int64
}

func newMeter(s summary, began time.Time) *meter {
	return &meter{summary: s, began: began, before: mark{at: began}, last: mark{at: began}}
}

// next is how long to wait for the next reading.
func (m *meter) next(now time.Time) time.Duration {
	if due := m.last.at.Add(sampleEvery).Sub(now); due > 0 {
		return min(max(now.Sub(m.began), firstLook), due)
	}
	return sampleEvery
}

// take reports whether the summary is now worth saving.
func (m *meter) take(now time.Time, r reading) bool {
	m.memory, m.peak = max(m.memory, r.memory), max(m.peak, r.peak)
	if !r.found || now.Sub(m.last.at) < sampleEvery {
		return false
	}
	// A child that is reaped during a reading is missed by it, and is in its
	// parent's time by the next. One that nobody waits for is gone for good.
	to := mark{now, m.reaped + r.cpu}
	m.fell = to.cpu < m.last.cpu && !m.fell
	if m.fell {
		return false
	}
	m.sample(m.last, to)
	if now.Sub(m.began) > saveEvery && now.Sub(m.saved) < saveEvery {
		return false
	}
	m.saved = now
	return true
}

// reap counts a process that the shim has waited for.
func (m *meter) reap(used *syscall.Rusage) {
	m.reaped += time.Duration(used.Utime.Nano() + used.Stime.Nano())
	// The kernel starts a child's peak at its parent's, so one that is not
	// clearly above the shim's says nothing about the member.
	if peak, own := int64(used.Maxrss)*maxrssUnit, ownPeak(); own > 0 && peak > own+own/8 { //nolint:unconvert // it has 32 bits on some systems
		m.peak = max(m.peak, peak)
	}
}

// end takes the last sample, with a reading of what the member has left behind.
func (m *meter) end(now time.Time, left reading) {
	m.memory = max(m.memory, left.memory, m.sampled)
	if len(m.Spans) == 0 {
		m.memory = max(m.memory, m.peak)
	}
	// What remains may be too short for a rate, so that is taken with the sample before.
	m.sample(m.before, mark{now, m.reaped + left.cpu})
}

// sample records the time since the last one, at the rate between two marks.
func (m *meter) sample(from, to mark) {
	cores := max(to.cpu-from.cpu, 0).Seconds() / max(to.at.Sub(from.at), shortestRate).Seconds()
	// A process keeps its peak for life, but it belongs only to the span in which it was reached.
	var risen int64
	if m.peak > m.recorded {
		risen, m.recorded = m.peak, m.peak
	}
	m.record(m.last.at, to.at, int64(1000*cores+0.5), m.memory, risen)
	m.before, m.last, m.sampled, m.memory = m.last, to, m.memory, 0
}

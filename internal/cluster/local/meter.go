package local

import (
	"math"
	"syscall"
	"time"
)

const (
	// sampleInterval is long enough for the kernel's clock ticks to give CPU to a hundredth of a core.
	sampleInterval = time.Second
	// firstReadingDelay is the first pause between readings. The pause doubles until the first sample,
	// so that the memory of a brief member is seen.
	firstReadingDelay = 2 * time.Millisecond
	// minRateInterval is the least time by which CPU time is divided. Over less time,
	// merely starting a program would count as a whole core.
	minRateInterval = 100 * time.Millisecond
	// saveInterval is how often the summary is saved once a member is that old. Until then, every sample is saved.
	saveInterval = 10 * time.Second
)

// reading is what a member's live processes show at one moment.
type reading struct {
	// cpu is the processes' CPU time, including that of the children that they have reaped.
	cpu time.Duration
	// memory is the sum of the processes' resident memory, in bytes.
	memory int64
	// processPeak is the most memory that any one of the processes has ever had.
	processPeak int64
	// found is false if the system shows no processes.
	found bool
}

// cpuTotal is the CPU time that a member had used by some moment.
type cpuTotal struct {
	at   time.Time
	used time.Duration
}

// meter turns readings of a member into samples, about one a second, and adds the samples to the member's summary.
// A sample is the CPU rate over its interval, and the most memory that a reading showed in it.
type meter struct {
	summary
	startedAt time.Time
	savedAt   time.Time

	// The newest sample runs from sampleStart to sampleEnd.
	sampleStart cpuTotal
	sampleEnd   cpuTotal
	// reapedCPU is the CPU time of the processes that the shim itself has reaped.
	reapedCPU time.Duration
	// skippedReading says that the previous reading was left out because its CPU time had fallen.
	skippedReading bool

	// memorySinceSample is the most memory seen since the newest sample, and sampleMemory is that sample's memory.
	memorySinceSample int64
	sampleMemory      int64
	// processPeak is the most memory that one process has had, and recordedPeak is the highest such figure in the summary.
	processPeak  int64
	recordedPeak int64
}

func newMeter(s summary, startedAt time.Time) *meter {
	start := cpuTotal{at: startedAt}
	return &meter{summary: s, startedAt: startedAt, sampleStart: start, sampleEnd: start}
}

// untilNextReading is the member's age, within limits, so the pauses between a young member's readings double.
func (m *meter) untilNextReading(now time.Time) time.Duration {
	untilSample := m.sampleEnd.at.Add(sampleInterval).Sub(now)
	if untilSample <= 0 {
		return sampleInterval
	}
	age := now.Sub(m.startedAt)
	return min(max(age, firstReadingDelay), untilSample)
}

// addReading takes a sample if one is due, and reports whether the caller should save the summary.
func (m *meter) addReading(now time.Time, r reading) (shouldSave bool) {
	m.memorySinceSample = max(m.memorySinceSample, r.memory)
	m.processPeak = max(m.processPeak, r.processPeak)
	if !r.found || now.Sub(m.sampleEnd.at) < sampleInterval {
		return false
	}

	// The total falls if a child is reaped during a reading, and so is missed. By the next reading the child's time is in
	// its parent's, so a reading that has fallen is skipped: totals of 2, 0 and 4 seconds make one sample from 2 to 4, and no spike.
	// If the next reading is low too, nobody reaped the child and its time is lost, so the lower total is accepted.
	total := cpuTotal{at: now, used: m.reapedCPU + r.cpu}
	if total.used < m.sampleEnd.used && !m.skippedReading {
		m.skippedReading = true
		return false
	}
	m.skippedReading = false
	m.addSample(m.sampleEnd, total)

	isYoung := now.Sub(m.startedAt) <= saveInterval
	saveDue := now.Sub(m.savedAt) >= saveInterval
	if !isYoung && !saveDue {
		return false
	}
	m.savedAt = now
	return true
}

// addReaped counts a process that the shim has reaped.
func (m *meter) addReaped(usage *syscall.Rusage) {
	m.reapedCPU += time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
	// The kernel starts a child's peak at its parent's, so a peak that is not clearly above the shim's says nothing about the member.
	peak := maxrssBytes(usage.Maxrss)
	shimPeak := ownPeakMemory()
	if shimPeak > 0 && peak > shimPeak+shimPeak/8 {
		m.processPeak = max(m.processPeak, peak)
	}
}

// maxrssBytes converts [syscall.Rusage].Maxrss, which has 32 bits on some systems.
func maxrssBytes[T int32 | int64](maxrss T) int64 { return int64(maxrss) * maxrssUnit }

// finish takes the last sample, with a reading of the processes that the member has left behind.
func (m *meter) finish(now time.Time, leftBehind reading) {
	m.memorySinceSample = max(m.memorySinceSample, leftBehind.memory, m.sampleMemory)
	if len(m.Spans) == 0 {
		m.memorySinceSample = max(m.memorySinceSample, m.processPeak)
	}
	// The time since the newest sample may be too short for a rate, so the rate is taken from that sample's start.
	m.addSample(m.sampleStart, cpuTotal{at: now, used: m.reapedCPU + leftBehind.cpu})
}

// addSample records the time from the newest sample's end until end. The CPU rate is that from rateStart until end.
func (m *meter) addSample(rateStart, end cpuTotal) {
	used := max(end.used-rateStart.used, 0)
	elapsed := max(end.at.Sub(rateStart.at), minRateInterval)
	cores := used.Seconds() / elapsed.Seconds()
	milliCPU := int64(math.Round(1000 * cores))

	// A process keeps its peak for life, but the peak belongs only to the span in which it was reached.
	var newPeak int64
	if m.processPeak > m.recordedPeak {
		newPeak = m.processPeak
		m.recordedPeak = m.processPeak
	}
	m.record(m.sampleEnd.at, end.at, milliCPU, m.memorySinceSample, newPeak)

	m.sampleStart = m.sampleEnd
	m.sampleEnd = end
	m.sampleMemory = m.memorySinceSample
	m.memorySinceSample = 0
}

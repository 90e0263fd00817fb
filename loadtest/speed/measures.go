package speed

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// longRunningDuration is longer than a process caches a gang's record.
	longRunningDuration = "5s"
	largeGangSize       = 10_000
	// repetitions is how often a single operation is timed, for its median.
	repetitions = 5
	// settleTime lets the services finish what their start left to do.
	settleTime = 2 * time.Second
	// idleTime is long enough to include the work that is done once a minute.
	idleTime = time.Minute
)

// measureLongRunningGangs measures the rate with gangs whose records have left the cache by the time that they end.
func (b *benchmark) measureLongRunningGangs(ctx context.Context) error {
	return b.withMuster(ctx, func(muster *pipeline) error {
		muster.submission = musterSubmission(defaultGangSize, longRunningDuration)
		quarter := (b.Gangs + 3) / 4
		spent, err := muster.submitAtFullRate(ctx, quarter, muster.endSubject)
		if err != nil {
			return err
		}
		b.result.add("Muster, with gangs that run for "+longRunningDuration, spent.gangsPerCPUSecond(), "gangs per CPU second")
		return nil
	})
}

// measureLargeGang times one very large gang from its publish until it is running.
func (b *benchmark) measureLargeGang(ctx context.Context) error {
	return b.withMuster(ctx, func(muster *pipeline) error {
		muster.submission = musterSubmission(largeGangSize, "0s")
		muster.timedSubject = events.Subject("", "", events.Running)
		var latencies []time.Duration
		for range repetitions {
			latency, err := muster.measureLatencyAndAwaitEnd(ctx)
			if err != nil {
				return err
			}
			latencies = append(latencies, latency)
		}
		name := fmt.Sprintf("a gang of %d, publish to running, p50", largeGangSize)
		b.result.addWithMaximum(name, percentileMillis(latencies, 50), 2000, "ms")
		return nil
	})
}

// measureLatencyAndAwaitEnd returns only when the gang has ended, so that the next gang finds the nodes free.
func (p *pipeline) measureLatencyAndAwaitEnd(ctx context.Context) (time.Duration, error) {
	ends, err := p.js.Conn().SubscribeSync(p.endSubject)
	if err != nil {
		return 0, err
	}
	latency, err := p.measureLatency(ctx)
	if err != nil {
		return 0, err
	}
	_, err = ends.NextMsg(wait.Limit)
	return latency, err
}

// measureIdle measures the CPU of an installation that has no gangs, and the time that muster run takes for a trivial gang.
func (b *benchmark) measureIdle(ctx context.Context) error {
	err := b.withMuster(ctx, func(muster *pipeline) error {
		wait.Sleep(ctx, settleTime)
		cpuBefore := muster.cpuTime()
		wait.Sleep(ctx, idleTime)
		b.result.addWithMaximum("idle", 100*float64(muster.cpuTime()-cpuBefore)/float64(idleTime), 1, "% of a core")
		return ctx.Err()
	})
	if err != nil {
		return err
	}
	// muster run embeds a single server of its own, so it has no replicated variant.
	if b.Replicated {
		return nil
	}
	return b.measureMusterRun(ctx)
}

func (b *benchmark) measureMusterRun(ctx context.Context) error {
	file := filepath.Join(b.dir, "trivial.yaml")
	if err := os.WriteFile(file, []byte(`roles: [{count: 2, command: ["true"]}]`), 0o600); err != nil {
		return err
	}
	var durations []time.Duration
	for range repetitions {
		began := time.Now()
		output, err := exec.CommandContext(ctx, b.musterBinary, "run", file).CombinedOutput()
		if err != nil {
			return fmt.Errorf("muster run: %w: %s", err, output)
		}
		durations = append(durations, time.Since(began))
	}
	b.result.addWithMaximum("muster run of a trivial gang, p50", percentileMillis(durations, 50), 1000, "ms")
	return nil
}

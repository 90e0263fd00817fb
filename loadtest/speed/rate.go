package speed

import (
	"context"
	"errors"
	"os"
	"runtime/pprof"
	"time"

	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// rateRounds is how many turns the floor and Muster each take at their full rate.
	rateRounds = 5
	// idleGangs are timed one by one, with idlePause before each.
	idleGangs = 100
	idlePause = 25 * time.Millisecond
	// halfLoadTime is how long latencies are measured at half of Muster's full rate.
	halfLoadTime = 10 * time.Second
)

// measuredPipeline is the floor or Muster, with what has been measured of it.
type measuredPipeline struct {
	*pipeline
	idleLatencies []time.Duration
	fullRate      cost
}

// measureRate compares Muster with the floor, in throughput and in latency. Each has servers of its own.
func (b *benchmark) measureRate(ctx context.Context) error {
	return b.withServers(ctx, func(floorServers *servers) error {
		return floorServers.withFloor(ctx, func(floor *pipeline) error {
			return b.withMuster(ctx, func(muster *pipeline) error {
				return b.compare(ctx, &measuredPipeline{pipeline: floor}, &measuredPipeline{pipeline: muster})
			})
		})
	})
}

// compare has the floor and Muster take turns, because a shared machine's speed drifts from second to second.
func (b *benchmark) compare(ctx context.Context, floor, muster *measuredPipeline) error {
	if err := b.measureIdleLatencies(ctx, floor, muster); err != nil {
		return err
	}
	if err := b.measureFullRates(ctx, floor, muster); err != nil {
		return err
	}
	floorPerCPUSecond := floor.fullRate.gangsPerCPUSecond()
	floorLatency := percentileMillis(floor.idleLatencies, 50)
	b.result.add("the floor", floorPerCPUSecond, "gangs per CPU second")
	b.result.addWithMinimum("Muster", muster.fullRate.gangsPerCPUSecond(), floorPerCPUSecond/3, "gangs per CPU second")
	b.result.add("the floor", floor.fullRate.gangsPerSecond(), "gangs a second")
	b.result.add("Muster", muster.fullRate.gangsPerSecond(), "gangs a second")
	b.result.add("the floor, idle, first to last, p50", floorLatency, "ms")
	b.result.addWithMaximum("idle, publish to bound, p50", percentileMillis(muster.idleLatencies, 50), 10*floorLatency, "ms")

	if err := b.measureHalfLoadLatency(ctx, muster); err != nil {
		return err
	}
	if b.Profile == "" {
		return nil
	}
	return b.writeProfile(ctx, muster.pipeline)
}

func (b *benchmark) measureIdleLatencies(ctx context.Context, pipelines ...*measuredPipeline) error {
	for range min(idleGangs, b.Gangs) {
		for _, measured := range pipelines {
			wait.Sleep(ctx, idlePause)
			latency, err := measured.measureLatency(ctx)
			if err != nil {
				return err
			}
			measured.idleLatencies = append(measured.idleLatencies, latency)
		}
	}
	return nil
}

func (b *benchmark) measureFullRates(ctx context.Context, pipelines ...*measuredPipeline) error {
	gangsPerRound := (b.Gangs + rateRounds - 1) / rateRounds
	for range rateRounds {
		for _, measured := range pipelines {
			round, err := measured.submitAtFullRate(ctx, gangsPerRound, measured.endSubject)
			if err != nil {
				return err
			}
			measured.fullRate = measured.fullRate.plus(round)
		}
	}
	return nil
}

func (b *benchmark) measureHalfLoadLatency(ctx context.Context, muster *measuredPipeline) error {
	rate := muster.fullRate.gangsPerSecond() / 2
	gangs := min(int(rate*halfLoadTime.Seconds())+1, b.Gangs)
	interval := time.Duration(float64(time.Second) / rate)
	latencies, err := muster.measureLatencies(ctx, gangs, interval)
	if err != nil {
		return err
	}
	b.result.addWithMaximum("at half load, publish to bound, p99", percentileMillis(latencies, 99), 100, "ms")
	return nil
}

// writeProfile makes a load of its own, so that profiling affects no figure.
func (b *benchmark) writeProfile(ctx context.Context, muster *pipeline) error {
	file, err := os.Create(b.Profile)
	if err != nil {
		return err
	}
	if err := pprof.StartCPUProfile(file); err != nil {
		return errors.Join(err, file.Close())
	}
	_, err = muster.submitAtFullRate(ctx, b.Gangs, muster.endSubject)
	pprof.StopCPUProfile()
	return errors.Join(err, file.Close())
}

package speed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime/pprof"
	"time"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

const (
	turns = 5
	// Gangs that are timed one by one have this pause between them.
	idleGangs, idleInterval = 100, 25 * time.Millisecond
	halfLoadTime            = 10 * time.Second
	largeSize, repeats      = 10_000, 5
	// idleTime takes in the work that is done each minute.
	idleTime = time.Minute
	// lasting is longer than a record is remembered.
	lasting = "5s"
)

func (r *run) rate(ctx context.Context) error {
	return r.onServers(ctx, func(s *servers) error {
		return s.onFloor(ctx, func(floor *pipeline) error {
			return r.onMuster(ctx, inProcess, nodes, func(muster *pipeline) error { return r.compare(ctx, floor, muster) })
		})
	})
}

// compare has the two take turns, since a shared machine's speed drifts from second to second.
func (r *run) compare(ctx context.Context, floor, muster *pipeline) error {
	var idle [2][]time.Duration
	var costs [2]cost
	for range min(idleGangs, r.Gangs) {
		for i, p := range []*pipeline{floor, muster} {
			rig.Sleep(ctx, idleInterval)
			one, err := p.latencies(ctx, 1, 0)
			if err != nil {
				return err
			}
			idle[i] = append(idle[i], one...)
		}
	}
	for range turns {
		for i, p := range []*pipeline{floor, muster} {
			turn, err := p.flatOut(ctx, (r.Gangs+turns-1)/turns, p.ends)
			if err != nil {
				return err
			}
			costs[i] = cost{costs[i].gangs + turn.gangs, costs[i].wall + turn.wall, costs[i].cpu + turn.cpu}
		}
	}
	r.note("the floor", costs[0].perCPUSecond(), "gangs per CPU second")
	r.atLeast("Muster", costs[1].perCPUSecond(), costs[0].perCPUSecond()/3, "gangs per CPU second")
	r.note("the floor", costs[0].perSecond(), "gangs a second")
	r.note("Muster", costs[1].perSecond(), "gangs a second")
	r.note("the floor, idle, first to last, p50", percentile(idle[0], 50), "ms")
	r.atMost("idle, publish to bound, p50", percentile(idle[1], 50), 10*percentile(idle[0], 50), "ms")

	half := costs[1].perSecond() / 2
	loaded, err := muster.latencies(ctx, min(int(half*halfLoadTime.Seconds())+1, r.Gangs), time.Duration(float64(time.Second)/half))
	if err != nil {
		return err
	}
	r.atMost("at half load, publish to bound, p99", percentile(loaded, 99), 100, "ms")
	return r.profile(ctx, muster)
}

// profile has a load of its own, so that it costs the figures nothing.
func (r *run) profile(ctx context.Context, p *pipeline) error {
	if r.Profile == "" {
		return nil
	}
	file, err := os.Create(r.Profile)
	if err != nil {
		return err
	}
	err = pprof.StartCPUProfile(file)
	if err == nil {
		_, err = p.flatOut(ctx, r.Gangs, p.ends)
		pprof.StopCPUProfile()
	}
	return errors.Join(err, file.Close())
}

func (r *run) lasting(ctx context.Context) error {
	return r.onMuster(ctx, inProcess, nodes, func(p *pipeline) error {
		p.submission = submission(gangSize, lasting)
		all, err := p.flatOut(ctx, (r.Gangs+3)/4, p.ends)
		if err == nil {
			r.note("Muster, with gangs that run for "+lasting, all.perCPUSecond(), "gangs per CPU second")
		}
		return err
	})
}

func (r *run) large(ctx context.Context) error {
	return r.onMuster(ctx, inProcess, nodes, func(p *pipeline) error {
		var times []time.Duration
		p.submission, p.timed = submission(largeSize, "0s"), events.Subject("", "", events.Running)
		for range repeats {
			ended, err := p.js.Conn().SubscribeSync(p.ends)
			if err != nil {
				return err
			}
			one, err := p.latencies(ctx, 1, 0)
			if err == nil {
				_, err = ended.NextMsg(rig.Patience)
			}
			if err != nil {
				return err
			}
			times = append(times, one...)
		}
		r.atMost(fmt.Sprintf("a gang of %d, publish to running, p50", largeSize), percentile(times, 50), 2000, "ms")
		return nil
	})
}

func (r *run) idle(ctx context.Context) error {
	if err := r.onMuster(ctx, inProcess, nodes, func(p *pipeline) error {
		rig.Sleep(ctx, 2*time.Second) // for what the start left to do
		before := p.cpuTime()
		rig.Sleep(ctx, idleTime)
		r.atMost("idle", 100*float64(p.cpuTime()-before)/float64(idleTime), 1, "% of a core")
		return ctx.Err()
	}); err != nil || r.Replicated {
		return err
	}
	file := filepath.Join(r.dir, "trivial.yaml")
	if err := os.WriteFile(file, []byte(`roles: [{count: 2, command: ["true"]}]`), 0o600); err != nil {
		return err
	}
	var times []time.Duration
	for range repeats {
		began := time.Now()
		if output, err := exec.CommandContext(ctx, r.muster, "run", file).CombinedOutput(); err != nil {
			return fmt.Errorf("muster run: %w: %s", err, output)
		}
		times = append(times, time.Since(began))
	}
	r.atMost("muster run of a trivial gang, p50", percentile(times, 50), 1000, "ms")
	return nil
}

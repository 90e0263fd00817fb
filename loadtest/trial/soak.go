package trial

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

const (
	// The samples fall in five windows. The first is the warm-up.
	samples, window = 40, 8
	// A flat series grows by no more than this, plus its slack.
	flatGrowth = 0.1
	// A soak that holds less than this part of its rate is of a lighter load than was asked for.
	leastRate     = 0.9
	controlBucket = "MUSTER_CONTROL"
)

// Soak holds a steady load, and watches for what grows.
type Soak struct {
	Seed     uint64
	Duration time.Duration
	Rate     float64
	Replicas int
}

type soakOutcome struct {
	Rate float64 `json:"rate"`
	// Seconds is when each sample was taken.
	Seconds []float64 `json:"seconds"`
	Series  []*series `json:"series"`
	Audit
}

// series is one quantity over time.
type series struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
	// Early and Last are the medians of the second window and the fifth.
	Early float64 `json:"early"`
	Last  float64 `json:"last"`
	// Limit is the most that Last may be. It is absent from a series that is only shown.
	Limit *float64 `json:"limit,omitempty"`
}

// Run does so on a new rig.
func (s Soak) Run(ctx context.Context, o rig.Options, progress io.Writer) (found Outcome, _ error) {
	o.Config, o.Replicas, o.Gangs = load.Config, s.Replicas, int(s.Rate*s.Duration.Seconds())
	err := rig.Run(ctx, o, func(ctx context.Context, r *rig.Rig) error {
		outcome := &soakOutcome{Rate: s.Rate}
		// The load stops after the last sample, so that none sees it drain.
		sampled := make(chan struct{})
		sampling, giveUp := context.WithCancelCause(ctx)
		defer giveUp(nil)
		var sampler errgroup.Group
		sampler.Go(func() error {
			defer close(sampled)
			return s.watch(sampling, r, outcome)
		})
		h, err := runLoad(ctx, r, load.Options{Seed: s.Seed, Rate: s.Rate, Stop: sampled, Ledger: r.Ledger(), Progress: progress})
		giveUp(errors.New("the load stopped before the last sample"))
		if err := cmp.Or(err, sampler.Wait()); err != nil {
			return err
		}
		outcome.Audit, err = audit(ctx, r, o.Dir, h)
		if err == nil {
			found = outcome
		}
		return err
	})
	return found, err
}

func (s Soak) watch(ctx context.Context, r *rig.Rig, o *soakOutcome) error {
	began := time.Now()
	for i := range time.Duration(samples) {
		if !rig.Sleep(ctx, time.Until(began.Add((i+1)*s.Duration/samples))) {
			return context.Cause(ctx)
		}
		points, err := s.sample(ctx, r)
		if err != nil {
			return err
		}
		o.add(time.Since(began), points)
	}
	return nil
}

// point is a series' value at one time. Its slack allows for noise in a small number, or is shownOnly.
type point struct {
	name         string
	value, slack float64
}

const shownOnly = -1

func (s Soak) sample(ctx context.Context, r *rig.Rig) (points []point, _ error) {
	now, err := read(ctx, r)
	if err != nil {
		return nil, err
	}
	for _, metric := range []struct {
		title, name string
		unit, slack float64
	}{{"memory of %s, MiB", memoryMetric, 1 << 20, 2}, {"goroutines of %s", goroutinesMetric, 1, 5}} {
		for _, service := range append(slices.Clone(rig.Services), rig.NATS) {
			mean := now.sum(service, metric.name) / float64(len(now[service])) / metric.unit
			points = append(points, point{fmt.Sprintf(metric.title, service), mean, metric.slack})
		}
	}
	var consumers, waiting, timers float64
	keys := map[string]float64{}
	var live []string
	err = rig.Await(ctx, "the streams' sizes", func(ctx context.Context) (err error) {
		consumers = 0
		streams := r.JS.ListStreams(ctx)
		for info := range streams.Info() {
			consumers += float64(info.State.Consumers)
			keys[info.Config.Name] = float64(info.State.Msgs)
		}
		if keys["KV_"+controlBucket] == 0 { // it has the leases, at least
			return cmp.Or(streams.Err(), errors.New(controlBucket+" is missing or empty"))
		}
		waiting, timers, err = r.Work(ctx)
		if err != nil {
			return err
		}
		live, err = r.LiveKeys(ctx, "gang.>")
		return cmp.Or(streams.Err(), err)
	})
	return append(points,
		point{"consumers", consumers, 0},
		point{"live keys", float64(len(live)), s.Rate}, // a second's worth of gangs
		point{"keys of " + controlBucket, keys["KV_"+controlBucket], 5},
		point{"work in MUSTER_WORK", waiting, s.Rate},
		point{"timers in MUSTER_WORK", timers, shownOnly},
		point{"all messages of " + rig.LiveBucket, keys["KV_"+rig.LiveBucket], shownOnly},
	), err
}

func (o *soakOutcome) add(at time.Duration, points []point) {
	o.Seconds = append(o.Seconds, at.Seconds())
	for i, p := range points {
		if i == len(o.Series) {
			o.Series = append(o.Series, &series{Name: p.name})
		}
		s := o.Series[i]
		s.Values = append(s.Values, p.value)
		if len(s.Values) == samples {
			s.Early, s.Last = median(s.Values[window:2*window]), median(s.Values[samples-window:])
			if p.slack != shownOnly {
				s.Limit = new(s.Early*(1+flatGrowth) + p.slack)
			}
		}
	}
}

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (s *series) grew() bool { return s.Limit != nil && s.Last > *s.Limit }

func (o *soakOutcome) Print(w io.Writer) {
	table(w, func(w io.Writer) {
		header := []string{"MEDIAN, UP TO"}
		for end := window; end <= samples; end += window {
			header = append(header, (time.Duration(o.Seconds[end-1]) * time.Second).String())
		}
		say(w, "%s\tLIMIT\tFLAT", strings.Join(header, "\t"))
		for _, s := range o.Series {
			row := []string{s.Name}
			for values := range slices.Chunk(s.Values, window) {
				row = append(row, fmt.Sprintf("%.0f", median(values)))
			}
			if s.Limit != nil {
				row = append(row, fmt.Sprintf("%.0f", *s.Limit), verdict(!s.grew()))
			}
			say(w, "%s", strings.Join(row, "\t"))
		}
	})
	o.Audit.Print(w)
}

func (o *soakOutcome) Err() error {
	err := o.Audit.Err()
	if held := o.Load.SteadyGangsPerSecond; held < leastRate*o.Rate {
		err = errors.Join(err, fmt.Errorf("it held %.1f gangs a second, which is under %.0f%% of --rate %g", held, 100*leastRate, o.Rate))
	}
	for _, s := range o.Series {
		if s.grew() {
			err = errors.Join(err, fmt.Errorf("%s grew from %.0f to %.0f", s.Name, s.Early, s.Last))
		}
	}
	return err
}

package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	// The samples fall into five windows. The first window is the warm-up, and the fifth is compared with the second.
	sampleCount = 40
	windowSize  = 8
	// maxGrowth is the fraction by which a series may grow, beyond its slack, and still count as flat.
	maxGrowth = 0.1
	// minRateHeld is the fraction of its rate that a soak must hold. Below that, it tested a lighter load than was asked for.
	minRateHeld   = 0.9
	controlBucket = "MUSTER_CONTROL"
)

// Soak holds a steady load, and checks that memory, goroutines and the store do not grow.
type Soak struct {
	Seed     uint64
	Duration time.Duration
	Rate     float64
	Replicas int
}

// Run implements [Experiment].
func (s Soak) Run(ctx context.Context, options testenv.Options, progress io.Writer) (Result, error) {
	options.Config = load.Config
	options.Replicas = s.Replicas
	options.Gangs = int(s.Rate * s.Duration.Seconds())

	var result Result
	err := testenv.Run(ctx, options, func(ctx context.Context, env *testenv.Env) error {
		samples := &soakResult{Rate: s.Rate}
		recorded, err := s.loadWhileSampling(ctx, env, samples, progress)
		if err != nil {
			return err
		}
		samples.Audit, err = saveAndAudit(ctx, env, options.Dir, recorded)
		if err != nil {
			return err
		}
		result = samples
		return nil
	})
	return result, err
}

// loadWhileSampling keeps the load going until the last sample is taken, so that no sample sees the load drain.
func (s Soak) loadWhileSampling(ctx context.Context, env *testenv.Env, result *soakResult, progress io.Writer) (*history.History, error) {
	sampleCtx, stopSampling := context.WithCancelCause(ctx)
	samplingOver := make(chan struct{})
	var sampling errgroup.Group
	sampling.Go(func() error {
		defer close(samplingOver)
		return s.takeSamples(sampleCtx, env, result)
	})

	options := load.Options{Seed: s.Seed, Rate: s.Rate, Stop: samplingOver, Ledger: env.LedgerPath(), Progress: progress}
	recorded, loadErr := runLoad(ctx, env, options)
	stopSampling(errors.New("the load stopped before the last sample"))
	sampleErr := sampling.Wait()
	if loadErr != nil {
		return nil, loadErr
	}
	return recorded, sampleErr
}

func (s Soak) takeSamples(ctx context.Context, env *testenv.Env, result *soakResult) error {
	began := time.Now()
	for number := 1; number <= sampleCount; number++ {
		due := began.Add(time.Duration(number) * s.Duration / sampleCount)
		wait.Sleep(ctx, time.Until(due))
		if err := context.Cause(ctx); err != nil {
			return err
		}
		metrics, err := takeSnapshot(ctx, env)
		if err != nil {
			return err
		}
		store, err := wait.ForValue(ctx, "the streams' sizes", func(ctx context.Context) ([]point, error) { return s.storePoints(ctx, env) })
		if err != nil {
			return err
		}
		result.addSample(time.Since(began), slices.Concat(processPoints(metrics), store))
	}
	return nil
}

// point is the value of one series in one sample.
type point struct {
	name  string
	value float64
	// slack is growth that is allowed beyond maxGrowth, because a small number is noisy. It may be notJudged.
	slack float64
}

// notJudged is the slack of a series that is shown, and may grow.
const notJudged = -1

// processPoints returns the memory and the goroutines of each service and of NATS, as means over their processes.
func processPoints(metrics snapshot) []point {
	const mebibyte = 1 << 20
	var memory, goroutines []point
	for _, service := range append(slices.Clone(testenv.Services), testenv.NATS) {
		memory = append(memory, point{name: "memory of " + service + ", MiB", value: metrics.mean(service, memoryMetric) / mebibyte, slack: 2})
		goroutines = append(goroutines, point{name: "goroutines of " + service, value: metrics.mean(service, goroutinesMetric), slack: 5})
	}
	return slices.Concat(memory, goroutines)
}

func (s Soak) storePoints(ctx context.Context, env *testenv.Env) ([]point, error) {
	consumers := 0
	messages := map[string]float64{} // by stream
	streams := env.JS.ListStreams(ctx)
	for info := range streams.Info() {
		consumers += info.State.Consumers
		messages[info.Config.Name] = float64(info.State.Msgs)
	}
	if err := streams.Err(); err != nil {
		return nil, err
	}
	// The bucket always holds at least the leases.
	if messages["KV_"+controlBucket] == 0 {
		return nil, errors.New(controlBucket + " is missing or empty")
	}
	work, err := env.CountWork(ctx)
	if err != nil {
		return nil, err
	}
	liveKeys, err := env.LiveKeys(ctx, "gang.>")
	if err != nil {
		return nil, err
	}
	gangsPerSecond := s.Rate
	return []point{
		{name: "consumers", value: float64(consumers), slack: 0},
		{name: "live keys", value: float64(len(liveKeys)), slack: gangsPerSecond},
		{name: "keys of " + controlBucket, value: messages["KV_"+controlBucket], slack: 5},
		{name: "work in MUSTER_WORK", value: float64(work.Pending), slack: gangsPerSecond},
		{name: "timers in MUSTER_WORK", value: float64(work.Timers), slack: notJudged},
		{name: "all messages of " + testenv.LiveBucket, value: messages["KV_"+testenv.LiveBucket], slack: notJudged},
	}, nil
}

type soakResult struct {
	Rate float64 `json:"rate"`
	// Seconds has the time of each sample, since the load began.
	Seconds []float64 `json:"seconds"`
	Series  []*series `json:"series"`
	Audit
}

// series is one quantity over time.
type series struct {
	Name   string    `json:"name"`
	Values []float64 `json:"values"`
	// Early is the median of the second window, and Last is the median of the fifth.
	Early float64 `json:"early"`
	Last  float64 `json:"last"`
	// Limit is the most that Last may be. It is nil for a series that is not judged.
	Limit *float64 `json:"limit,omitempty"`
}

// addSample takes a point for each series. Every sample must have its points in the same order.
func (r *soakResult) addSample(elapsed time.Duration, points []point) {
	if r.Series == nil {
		for _, point := range points {
			r.Series = append(r.Series, &series{Name: point.name})
		}
	}
	r.Seconds = append(r.Seconds, elapsed.Seconds())
	for i, point := range points {
		r.Series[i].add(point)
	}
}

// add appends a value. With the last sample, it also computes the medians and the limit.
func (s *series) add(point point) {
	s.Values = append(s.Values, point.value)
	if len(s.Values) != sampleCount {
		return
	}
	s.Early = median(s.Values[windowSize : 2*windowSize])
	s.Last = median(s.Values[sampleCount-windowSize:])
	if point.slack != notJudged {
		s.Limit = new(s.Early*(1+maxGrowth) + point.slack)
	}
}

func (s *series) grew() bool { return s.Limit != nil && s.Last > *s.Limit }

func median(values []float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

func (r *soakResult) Print(w io.Writer) {
	printTable(w, func(table io.Writer) {
		header := []string{"MEDIAN, UP TO"}
		for end := windowSize; end <= sampleCount; end += windowSize {
			header = append(header, (time.Duration(r.Seconds[end-1]) * time.Second).String())
		}
		printLine(table, "%s\tLIMIT\tFLAT", strings.Join(header, "\t"))
		for _, series := range r.Series {
			printLine(table, "%s", strings.Join(series.row(), "\t"))
		}
	})
	r.Audit.Print(w)
}

func (s *series) row() []string {
	row := []string{s.Name}
	for window := range slices.Chunk(s.Values, windowSize) {
		row = append(row, fmt.Sprintf("%.0f", median(window)))
	}
	if s.Limit != nil {
		row = append(row, fmt.Sprintf("%.0f", *s.Limit), metOrMissed(!s.grew()))
	}
	return row
}

func (r *soakResult) Err() error {
	errs := []error{r.Audit.Err()}
	if held := r.Load.SteadyGangsPerSecond; held < minRateHeld*r.Rate {
		errs = append(errs, fmt.Errorf("it held %.1f gangs a second, which is under %.0f%% of --rate %g", held, 100*minRateHeld, r.Rate))
	}
	for _, series := range r.Series {
		if series.grew() {
			errs = append(errs, fmt.Errorf("%s grew from %.0f to %.0f", series.Name, series.Early, series.Last))
		}
	}
	return errors.Join(errs...)
}

package app_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// BenchmarkFlood times one queue's gangs, one after another, behind 20,000 of another's.
func BenchmarkFlood(b *testing.B) {
	ctx := b.Context()
	settings, err := config.Parse("config", []byte(twoRacks))
	require.NoError(b, err)
	muster, err := app.Embed(ctx, app.Options{Config: settings, Data: b.TempDir(), Log: slog.New(slog.DiscardHandler)}, app.NoPort, "")
	require.NoError(b, err)
	defer muster.Close()
	js, err := jetstream.New(muster.Conn)
	require.NoError(b, err)
	c, err := client.New(muster.Conn)
	require.NoError(b, err)
	file := []byte(short("g", 1, 1, quick))
	for range 20 {
		for range 1000 {
			_, err := js.PublishAsync(events.SubmitSubject("flood"), file)
			require.NoError(b, err)
		}
		testkit.Receive(b, js.PublishAsyncComplete())
	}

	took := map[string][]time.Duration{}
	for b.Loop() {
		began := time.Now()
		verdict, err := c.Submit(ctx, "q", events.Submission{File: file})
		require.NoError(b, err)
		took["verdict"] = append(took["verdict"], time.Since(began))
		require.NoError(b, c.Watch(ctx, client.Filter{Queue: "q", Gangs: []string{verdict.Verdict.Gangs[0].ID}}, func(e events.Event) error {
			if e.Kind == events.Placed {
				took["placed"] = append(took["placed"], e.Time.Sub(began))
			}
			return nil
		}))
	}
	for stage, times := range took {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Milliseconds()), "ms-median-"+stage)
		b.ReportMetric(float64(slices.Max(times).Milliseconds()), "ms-most-"+stage)
	}
	backlog, err := js.Stream(ctx, bus.Submissions)
	require.NoError(b, err)
	b.ReportMetric(float64(backlog.CachedInfo().State.Msgs), "still-waiting")
}

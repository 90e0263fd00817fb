package app_test

import (
	"bytes"
	"fmt"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/events/client"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/core/ids"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// BenchmarkQuestions asks what the page does, of 10,000 full nodes and 100,000 gangs of 8.
func BenchmarkQuestions(b *testing.B) {
	const racks, perRack, running, all = 250, 40, 1250, 100_000
	text := "clusters:\n  - name: sim\n    simulated:\n      nodes:\n"
	for rack := range racks {
		text += fmt.Sprintf("        - {name: r%[1]d, count: %d, labels: {rack: r%[1]d}, resources: {cpu: 8, memory: 1Ti, nvidia.com/gpu: 8}}\n", rack, perRack)
	}
	settings, err := config.Parse("config", []byte(text))
	require.NoError(b, err)
	muster, err := app.Embed(b.Context(), app.Options{Config: settings, Data: b.TempDir(), Log: slog.New(slog.DiscardHandler)}, app.NoPort, "")
	require.NoError(b, err)
	defer muster.Close()
	fill(b, muster.Conn, running, all-running)

	list := func(request query.ListRequest) int {
		request.Limit, request.NewestFirst = 100, true
		return answer(b, muster.Conn, query.List, request).Total
	}
	before, began := heap(), time.Now()
	require.Equal(b, all, list(query.ListRequest{}))
	first, index := time.Since(began), heap()-before
	b.Run("List", func(b *testing.B) {
		for b.Loop() {
			list(query.ListRequest{})
		}
		b.ReportMetric(first.Seconds(), "s-first")
		b.ReportMetric(index, "MiB-index")
	})
	b.Run("Search", func(b *testing.B) {
		for b.Loop() {
			require.Equal(b, 1, list(query.ListRequest{Search: "q/train-1249"}))
		}
	})
	b.Run("Queues", func(b *testing.B) {
		for b.Loop() {
			require.Equal(b, running, answer(b, muster.Conn, query.Queues, query.PageRequest{}).Items[0].Running)
		}
	})
	b.Run("AllNodes", func(b *testing.B) {
		for b.Loop() {
			for request, n := (query.NodesRequest{Brief: true}), 0; n < racks*perRack; {
				page := answer(b, muster.Conn, query.Nodes, request)
				request.After, n = page.Next, n+len(page.Items)
			}
		}
	})
}

func heap() (mib float64) {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapAlloc) / (1 << 20)
}

func answer[Request, Reply any](b *testing.B, nc *nats.Conn, q query.Question[Request, Reply], request Request) Reply {
	reply, err := q.Ask(b.Context(), nc, "", request, 0)
	require.NoError(b, err)
	return reply
}

// fill runs some gangs, and stores copies of one that has finished.
func fill(b *testing.B, nc *nats.Conn, running, finished int) {
	ctx := b.Context()
	c, err := client.New(nc)
	require.NoError(b, err)
	js, err := jetstream.New(nc)
	require.NoError(b, err)
	submit := func(file string) string {
		verdict, err := c.Submit(ctx, "q", events.Submission{File: []byte(file)})
		require.NoError(b, err)
		return verdict.Verdict.Gangs[0].ID
	}
	id := submit(short("done", 8, 8, quick))
	bucket, err := js.Stream(ctx, "KV_MUSTER_FINISHED")
	require.NoError(b, err)
	var record *jetstream.RawStreamMsg
	testkit.Until(b, "it is put away", func() bool {
		record, err = bucket.GetLastMsgForSubject(ctx, "$KV.MUSTER_FINISHED.gang.q."+id)
		return err == nil
	})
	b.Logf("a finished gang's record has %d bytes", len(record.Data))
	for i := range running {
		submit(short(fmt.Sprint("train-", i), 8, 8))
	}
	for i := range finished - 1 {
		other := ids.Gang(ids.Submission(time.Now(), uint64(i)), 0)
		_, err := js.PublishAsync("$KV.MUSTER_FINISHED.gang.q."+other, bytes.ReplaceAll(record.Data, []byte(id), []byte(other)))
		require.NoError(b, err)
		if i%1000 == 0 || i == finished-2 {
			testkit.Receive(b, js.PublishAsyncComplete())
		}
	}
}

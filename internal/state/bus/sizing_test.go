package bus_test

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

const megabyte = 1_000_000

// installation is a NATS server, on which processes with different configurations start.
type installation struct {
	*testing.T
	js jetstream.JetStream
}

func newInstallation(t *testing.T, maxFileStore int64) installation {
	t.Parallel()
	s := testkit.LimitedServer(t, t.TempDir(), -1, maxFileStore)
	js, err := jetstream.New(testkit.Connect(t, s.ClientURL()))
	require.NoError(t, err)
	return installation{t, js}
}

func (i installation) open(storage int64) *bus.Bus {
	b, err := bus.Open(i.Context(), i.js.Conn(), bus.Sizing{Bytes: storage}, testkit.Log(i), nil)
	require.NoError(i, err)
	return b
}

func (i installation) info(name string) *jetstream.StreamInfo {
	stream, err := i.js.Stream(i.Context(), name)
	require.NoError(i, err)
	return stream.CachedInfo()
}

func (i installation) limit(name string) int64 { return i.info(name).Config.MaxBytes }

func (i installation) edit(name string, change func(*jetstream.StreamConfig)) {
	config := i.info(name).Config
	change(&config)
	_, err := i.js.UpdateStream(i.Context(), config)
	require.NoError(i, err)
}

// asFirstReleased creates the streams as the first release did, without recorded settings. They take 48% of the storage.
func (i installation) asFirstReleased(storage int64) {
	i.open(storage)
	require.NoError(i, i.js.DeleteStream(i.Context(), bus.Logs))
	for _, name := range []string{bus.Submissions, bus.Uploads, bus.Requests, bus.Checked, bus.Work, bus.DeadLetters, events.Stream} {
		i.edit(name, func(c *jetstream.StreamConfig) { c.Metadata = nil })
	}
	i.edit(events.Stream, func(c *jetstream.StreamConfig) { c.MaxBytes = storage / 4 })
	i.edit(bus.Uploads, func(c *jetstream.StreamConfig) { c.Discard = jetstream.DiscardOld })
	i.edit(bus.Submissions, func(c *jetstream.StreamConfig) { c.MaxMsgsPerSubject = 50_000 })
}

func TestStreamsFollowTheStorageAndKeepAnOperatorsChanges(t *testing.T) {
	for name, create := range map[string]func(installation){
		"made by this release": func(i installation) { i.open(100 * megabyte) },
		"made by the first":    func(i installation) { i.asFirstReleased(100 * megabyte) },
	} {
		t.Run(name, func(t *testing.T) {
			i := newInstallation(t, 1<<40)
			create(i)
			i.edit(bus.Submissions, func(c *jetstream.StreamConfig) { c.MaxBytes, c.MaxMsgsPerSubject = 77*megabyte, 123_456 })
			i.edit(events.Stream, func(c *jetstream.StreamConfig) { c.MaxAge *= 3 })
			age := i.info(events.Stream).Config.MaxAge
			for _, storage := range []int64{200, 200, 50} {
				i.open(storage * megabyte)
				assert.Equal(t, storage*megabyte/10, i.limit(bus.Work))
				assert.Equal(t, storage*megabyte*21/100, i.limit(events.Stream))
				assert.Equal(t, age, i.info(events.Stream).Config.MaxAge)
				assert.EqualValues(t, 77*megabyte, i.limit(bus.Submissions))
				assert.EqualValues(t, 123_456, i.info(bus.Submissions).Config.MaxMsgsPerSubject)
				assert.Equal(t, jetstream.DiscardNew, i.info(bus.Uploads).Config.Discard)
				assert.Equal(t, 1, i.info(bus.Work).Config.Replicas)
			}
		})
	}
}

func TestAnOlderStoreStartsWithNoRoomToSpare(t *testing.T) {
	for name, storage := range map[string]int64{"the same storage": 100 * megabyte, "a storage that was raised to no effect": 400 * megabyte} {
		t.Run(name, func(t *testing.T) {
			i := newInstallation(t, 48*megabyte)
			i.asFirstReleased(100 * megabyte)
			for range 2 {
				i.open(storage)
				assert.EqualValues(t, 4*megabyte, i.limit(bus.Logs))
				assert.EqualValues(t, 21*megabyte, i.limit(events.Stream))
			}
		})
	}
}

func TestALowerStorageWaitsForLiveData(t *testing.T) {
	for name, size := range map[string]int{"by bytes": 200_000, "by count": 1} {
		t.Run(name, func(t *testing.T) {
			i := newInstallation(t, 1<<40)
			i.open(100 * megabyte)
			messages := min(2*megabyte/size, 1500)
			for range messages {
				_, err := i.js.Publish(t.Context(), events.SubmitSubject("q"), make([]byte, size))
				require.NoError(t, err)
			}
			b := i.open(20 * megabyte)
			assert.EqualValues(t, messages, i.info(bus.Submissions).State.Msgs)
			assert.EqualValues(t, 5*megabyte, i.limit(bus.Submissions))
			assert.EqualValues(t, 2*megabyte, i.limit(bus.Work))

			testkit.Background(t, b.RetryResizes)
			require.NoError(t, b.Stream(bus.Submissions).Purge(t.Context()))
			testkit.Until(t, "it has the lower limit", func() bool { return i.limit(bus.Submissions) == megabyte })
		})
	}
}

func TestFairExcessComesFromTheLargest(t *testing.T) {
	held := map[string]int64{"a": 10, "b": 60, "c": 90}
	assert.Equal(t, map[string]int64{"c": 20}, bus.FairExcess(held, 20))
	assert.Equal(t, map[string]int64{"b": 10, "c": 40}, bus.FairExcess(held, 50))
	assert.Equal(t, held, bus.FairExcess(held, 500))
	assert.Empty(t, bus.FairExcess(held, 0))
}

func TestADefaultStorageLeavesAStoreAsItIs(t *testing.T) {
	for name, create := range map[string]func(installation){
		"made by this release": func(i installation) { i.open(400 * megabyte) },
		"made by the first":    func(i installation) { i.asFirstReleased(400 * megabyte) },
	} {
		t.Run(name, func(t *testing.T) {
			i := newInstallation(t, 1<<40)
			create(i)
			_, err := bus.Open(t.Context(), i.js.Conn(), bus.Sizing{Bytes: 100 * megabyte, ByDefault: true}, testkit.Log(t), nil)
			require.NoError(t, err)
			assert.EqualValues(t, 40*megabyte, i.limit(bus.Work))
			assert.EqualValues(t, 84*megabyte, i.limit(events.Stream))
		})
	}
}

func TestATrimmerRestsOnlyUntilItsStreamHasGrown(t *testing.T) {
	i := newInstallation(t, 1<<40)
	b := i.open(20 * megabyte)
	add := func(bytes int) {
		_, err := i.js.Publish(t.Context(), events.SubmitSubject("q"), make([]byte, bytes))
		require.NoError(t, err)
	}
	trimmer := &bus.Trimmer{Bus: b, Stream: bus.Submissions, High: 0.5, Low: 0.4}
	trimmer.Trim = func(context.Context, bus.Usage, int64) error {
		add(1) // A write during the trim makes the trim look useless.
		return nil
	}
	add(600_000)
	_, err := trimmer.MakeRoom(t.Context())
	require.NoError(t, err)

	add(200_000)
	trimmer.Trim = func(ctx context.Context, _ bus.Usage, _ int64) error { return b.Stream(bus.Submissions).Purge(ctx) }
	usage, err := trimmer.MakeRoom(t.Context())
	require.NoError(t, err)
	assert.Zero(t, usage.Bytes)
}

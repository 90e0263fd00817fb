package kv_test

import (
	"context"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/internal/state/kv"
	"github.com/muster-scheduler/muster/internal/testkit"
)

func TestAWatchEndsWithItsContextEvenWhileItCannotResume(t *testing.T) {
	b := testkit.Bus(t)
	control := testkit.Buckets(t, b).Control
	for _, key := range []string{"history.a", "history.b"} {
		_, err := control.Put(t.Context(), key, 1, kv.Version{}, 0)
		require.NoError(t, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	seen, ended := make(chan kv.Entry, 2), make(chan error, 1)
	go func() {
		ended <- control.WatchEntries(ctx, "history.*", 1, func(e kv.Entry) error {
			seen <- e
			return nil
		})
	}()
	first := testkit.Receive(t, seen)
	require.Equal(t, "history.b", first.Key)
	require.EqualValues(t, 2, first.Seq)

	retries := make(chan *nats.Msg, 16)
	_, err := b.JetStream().Conn().ChanSubscribe("$JS.API.CONSUMER.CREATE.>", retries)
	require.NoError(t, err)
	require.NoError(t, b.JetStream().DeleteStream(t.Context(), control.Stream()))
	testkit.Receive(t, retries)
	cancel()
	require.Error(t, testkit.Receive(t, ended))
}

package advise_test

import (
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/oklog/ulid/v2"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// installation is a real NATS server and a configuration.
type installation struct {
	*testing.T
	url    string
	config *config.Config
	nc     *nats.Conn
}

func newInstallation(t *testing.T, settings string) *installation {
	s := &installation{T: t, url: testkit.Server(t, t.TempDir(), -1).ClientURL()}
	s.nc = testkit.Connect(t, s.url)
	s.configure(settings)
	return s
}

func (s *installation) configure(settings string) {
	var err error
	s.config, err = config.Parse("config", []byte(settings))
	require.NoError(s, err)
}

// serve starts services as a separate process would, with a connection of their own.
func (s *installation) serve(services ...string) *app.App {
	a, err := app.Open(s.Context(), testkit.Connect(s, s.url), app.Options{Config: s.config, Data: s.TempDir(), Holder: ulid.Make().String(), Log: testkit.Log(s)})
	require.NoError(s, err)
	s.Cleanup(a.Close)
	require.NoError(s, a.Start(s.Context(), services...))
	return a
}

func (s *installation) tryAsk(queue string, request query.AdviceRequest) (query.Advice, error) {
	return query.Advise.Ask(s.Context(), s.nc, queue, request, testkit.Patience)
}

func (s *installation) ask(queue, window string) query.Advice {
	s.Helper()
	a, err := s.tryAsk(queue, query.AdviceRequest{Window: window})
	require.NoError(s, err)
	return a
}

// published returns the stored advice events. It checks the schema and the subject of each.
func (s *installation) published() (all []events.Event) {
	js, err := jetstream.New(s.nc)
	require.NoError(s, err)
	stream, err := js.Stream(s.Context(), events.Stream)
	require.NoError(s, err)
	schema := testkit.Schema(s, testkit.Path("schemas/advice-event.json"))
	for seq := range stream.CachedInfo().State.LastSeq {
		msg, err := stream.GetMsg(s.Context(), seq+1)
		require.NoError(s, err)
		e, err := events.Decode(msg.Data)
		require.NoError(s, err)
		if e.Advice != nil {
			require.NoError(s, schema.Check(msg.Data))
			require.Equal(s, events.Subject(e.Advice.Queue, e.Subject, e.Kind), msg.Subject)
			all = append(all, e)
		}
	}
	return all
}

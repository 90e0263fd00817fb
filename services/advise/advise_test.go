package advise_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// fakeObserver answers for the local cluster with its usage, or with an error if the usage is nil.
type fakeObserver struct {
	usage atomic.Pointer[[]advice.Usage]
	asked atomic.Int64
}

func (s *installation) startObserver(usage ...advice.Usage) *fakeObserver {
	o := new(fakeObserver)
	o.usage.Store(&usage)
	_, err := s.nc.Subscribe(query.ClusterUsage.Subject("local"), func(m *nats.Msg) {
		assert.NoError(s, m.Respond(query.ClusterUsage.Answer(m.Data, func(r query.UsageRequest) (query.Page[advice.Usage], error) {
			defer o.asked.Add(1)
			usage := o.usage.Load()
			if usage == nil {
				return query.Page[advice.Usage]{}, errors.New("broken")
			}
			byName := map[string]advice.Usage{}
			for _, u := range *usage {
				byName[u.Workload] = u
			}
			return query.PageOf(byName, r.PageRequest), nil
		})))
	})
	require.NoError(s, err)
	require.NoError(s, s.nc.Flush())
	return o
}

// gangUsage returns the usage of a gang that has used one core until now, and whose memory is well sized.
func gangUsage(queue, name string, requested float64, ran time.Duration) advice.Usage {
	return advice.Usage{
		Owner: events.Owner{Queue: queue, Kind: advice.KindGang, Workload: name}, Container: "worker",
		CPU: advice.Measure{Requested: requested, P95: 1, Peak: 1}, Memory: advice.Measure{Requested: 1 << 30, P95: 800 << 20, Peak: 800 << 20},
		Ran: ran, First: time.Now().Add(-ran), Last: time.Now(),
	}
}

func TestLocalUsageIsFreshAndAQueuesOwn(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, "")
	o := s.startObserver()
	s.serve("advise", "gateway")
	empty := s.ask("", "")
	assert.Equal(t, advice.VerdictUnknown, empty.Verdict)
	assert.NotNil(t, empty.Items)
	assert.NotNil(t, empty.IdleGPUs)

	o.usage.Store(&[]advice.Usage{gangUsage("ml", "big", 8, 40*time.Minute), gangUsage("web", "snug", 1, 40*time.Minute)})
	all := s.ask("", "")
	assert.Equal(t, []any{advice.VerdictUnknown, "14d", 4}, []any{all.Verdict, all.Window, len(all.Items)})
	assert.Regexp(t, `^the data covers 40m\w* of the last 14d \(under 1%\), and a verdict needs half; a window of 1h would do$`, all.Message)
	assert.Equal(t, "1h", all.SuggestedWindow)
	assert.Equal(t, advice.VerdictRequests, s.ask("", "1h").Verdict)
	web := s.ask("web", "1h")
	assert.Equal(t, advice.VerdictHealthy, web.Verdict)
	require.Len(t, web.Items, 2)
	assert.Equal(t, events.Owner{Queue: "web", Kind: "Gang", Workload: "snug", Cluster: "local"}, web.Items[0].Owner)

	for window, want := range map[string]string{"soon": "is not a duration", "0s": "from 1s to 90d", "91d": "from 1s to 90d"} {
		_, err := s.tryAsk("ml", query.AdviceRequest{Window: window})
		require.ErrorIs(t, err, query.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	o.usage.Store(nil)
	assert.Contains(t, s.ask("ml", "").Message, "local cluster local is left out")
}

func TestPagesAreOfOneReport(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, "")
	var usage []advice.Usage
	for i := range 2000 {
		usage = append(usage, gangUsage("ml", fmt.Sprint("g", i), float64(2+i), time.Hour))
	}
	o := s.startObserver(usage...)
	s.serve("advise", "gateway")
	page := s.ask("ml", "")
	require.NotEmpty(t, page.Next)
	o.usage.Store(&[]advice.Usage{})
	for queue, after := range map[string]string{"web": page.Next, "ml": "-" + page.Next, "": "nonsense"} {
		_, err := s.tryAsk(queue, query.AdviceRequest{PageRequest: query.PageRequest{After: after}})
		require.ErrorContains(t, err, "ask again from the first page")
	}
	items := page.Items
	for page.Next != "" {
		var err error
		page, err = s.tryAsk("ml", query.AdviceRequest{PageRequest: query.PageRequest{After: page.Next, Limit: 900}})
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Items), 900)
		items = append(items, page.Items...)
	}
	require.Len(t, items, 4000)
	assert.Equal(t, 4000, page.TotalItems)
	for i := range 2000 {
		require.Equal(t, fmt.Sprint("g", 1999-i), items[i].Workload)
	}
}

func TestAdviceIsToldOnce(t *testing.T) {
	t.Parallel()
	s := newInstallation(t, "advise: {interval: 1s}")
	s.config.Advise.Interval /= 50
	o := s.startObserver(gangUsage("ml", "big", 8, 2*time.Hour), gangUsage("ml", "brief", 8, time.Minute))
	awaitRefresh := func() {
		before := o.asked.Load()
		testkit.Until(t, "a whole refresh has passed", func() bool { return o.asked.Load() > before+2 })
	}
	first := s.serve("advise")
	awaitRefresh()
	require.Len(t, s.published(), 1)
	first.Close()
	s.serve("advise")
	awaitRefresh()
	o.usage.Store(nil)
	awaitRefresh()
	require.Len(t, s.published(), 1, "neither a new owner nor a silent cluster changes anything")

	for _, requested := range []float64{4, 1} {
		o.usage.Store(&[]advice.Usage{gangUsage("ml", "big", requested, 2*time.Hour)})
		awaitRefresh()
	}
	var messages []string
	published := s.published()
	for _, e := range published {
		messages = append(messages, fmt.Sprint(e.Kind, " ", e.Advice.Message))
		assert.Equal(t, published[0].Subject, e.Subject)
	}
	assert.Equal(t, []string{
		"oversized cpu of worker: requested 8, p95 1, peak 1; request 1",
		"oversized cpu of worker: requested 4, p95 1, peak 1; request 1",
		"resolved cpu of worker: requested 1, p95 1, peak 1; it is well sized now",
	}, messages)
}

func TestCredentialsAreSentAndNeverShown(t *testing.T) {
	t.Parallel()
	var sent atomic.Value
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		sent.Store(r.Header.Get("Authorization"))
		w.WriteHeader(http.StatusUnauthorized)
	}))
	defer refusing.Close()
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("s3cret\n"), 0o600))
	host := refusing.Listener.Addr().String()
	for _, c := range []struct{ settings, header, fault string }{
		{fmt.Sprintf("{url: 'http://me:s3cret@%s'}", host), "Basic bWU6czNjcmV0", "401"},
		{fmt.Sprintf("{url: 'http://%s', tokenFile: %s}", host, token), "Bearer s3cret", "401"},
		{fmt.Sprintf("{url: 'http://%s', tokenFile: s3cret}", host), "", "tokenFile: no such file"},
	} {
		sent.Store("")
		s := newInstallation(t, "advise: {prometheus: "+c.settings+"}")
		a := s.serve("advise", "gateway")
		_, err := s.tryAsk("ml", query.AdviceRequest{})
		a.Close()
		require.ErrorIs(t, err, query.ErrUnavailable)
		require.ErrorContains(t, err, "Prometheus at "+host)
		require.ErrorContains(t, err, c.fault)
		assert.NotContains(t, err.Error(), "s3cret")
		if c.header != "" {
			assert.Equal(t, c.header, sent.Load())
		}
	}
}

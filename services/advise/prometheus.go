package advise

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prommodel "github.com/prometheus/common/model"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/muster-scheduler/muster/internal/core/advice"
	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

const (
	// queryTimeout is a little over Prometheus's own default timeout.
	queryTimeout = 150 * time.Second
	// A request that is over a rate limit is sent again, after a pause that doubles from the first to the last.
	firstRateLimitPause = 250 * time.Millisecond
	lastRateLimitPause  = 32 * time.Second
	// maxLabelSpans is into how many spans a request for the values of a label may be split.
	maxLabelSpans = 64
)

// prometheusClient queries Prometheus. Any tenant may see its errors, so they hold no credential and no query.
type prometheusClient struct {
	api  promv1.API
	host string
}

func newPrometheusClient(settings config.Prometheus) (prometheusClient, error) {
	address, err := url.Parse(settings.URL)
	if err != nil {
		return prometheusClient{}, errors.New("advise.prometheus.url is not a URL") // err would quote the URL and its password
	}
	transport := authTransport{user: address.User, tokenFile: settings.TokenFile}
	address.User = nil
	httpClient := &http.Client{
		Transport: transport,
		Timeout:   queryTimeout,
		// Following a redirect would send the credentials to whichever host the redirect names.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	client, err := promapi.NewClient(promapi.Config{Address: address.String(), Client: httpClient})
	if err != nil {
		return prometheusClient{}, err
	}
	return prometheusClient{api: promv1.NewAPI(client), host: address.Host}, nil
}

// authTransport adds basic authentication or a bearer token to each request.
type authTransport struct {
	user      *url.Userinfo
	tokenFile string
}

// RoundTrip reads the token for each request, because Kubernetes rotates the tokens that it mounts.
func (t authTransport) RoundTrip(request *http.Request) (*http.Response, error) {
	request = request.Clone(request.Context())
	if t.user != nil {
		password, _ := t.user.Password()
		request.SetBasicAuth(t.user.Username(), password)
	} else if t.tokenFile != "" {
		token, err := os.ReadFile(t.tokenFile)
		if err != nil {
			// Unwrapping drops the path, in case the operator wrote the token itself in its place.
			return nil, fmt.Errorf("read advise.prometheus.tokenFile: %w", errors.Unwrap(err))
		}
		request.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	return promapi.DefaultRoundTripper.RoundTrip(request)
}

func (p prometheusClient) queryInstant(ctx context.Context, at time.Time, promQL string) (prommodel.Vector, error) {
	value, err := send(ctx, p, func() (prommodel.Value, promv1.Warnings, promv1.Infos, error) {
		return p.api.Query(ctx, promQL, at)
	})
	vector, _ := value.(prommodel.Vector)
	return vector, err
}

func (p prometheusClient) queryRange(ctx context.Context, points promv1.Range, promQL string) (prommodel.Matrix, error) {
	value, err := send(ctx, p, func() (prommodel.Value, promv1.Warnings, promv1.Infos, error) {
		return p.api.QueryRange(ctx, promQL, points)
	})
	matrix, _ := value.(prommodel.Matrix)
	return matrix, err
}

// labelValues returns, in order, the values of a label in the selected series that may have samples between two times.
// There are no names yet to make batches of, so a request that is too large is split by time.
func (p prometheusClient) labelValues(ctx context.Context, label string, from, to time.Time, selectors ...string) ([]string, error) {
	spans := make([]advice.Span, maxLabelSpans)
	length := to.Sub(from) / maxLabelSpans
	for i := range spans {
		start := from.Add(time.Duration(i) * length)
		spans[i] = advice.Span{From: start, To: start.Add(length)}
	}
	values := sets.New[string]()
	err := inBatches(spans, len(spans), func(batch []advice.Span) error {
		found, err := send(ctx, p, func() (prommodel.LabelValues, promv1.Warnings, promv1.Infos, error) {
			return p.api.LabelValues(ctx, label, selectors, batch[0].From, batch[len(batch)-1].To)
		})
		for _, value := range found {
			values.Insert(string(value))
		}
		return err
	})
	return sets.List(values), err
}

// send makes a request, and makes it again while the server says that there are too many.
func send[T any](ctx context.Context, p prometheusClient, request func() (T, promv1.Warnings, promv1.Infos, error)) (T, error) {
	for pause := firstRateLimitPause; ; pause *= 2 {
		result, warnings, _, err := request()
		if ctx.Err() != nil { // the whole reading has ended, which must not pass for the timeout of one query
			return result, p.noAnswer(ctx.Err())
		}
		if statusOf(err) != http.StatusTooManyRequests || pause > lastRateLimitPause {
			return result, p.publicError(warnings, err)
		}
		select {
		case <-ctx.Done():
		case <-time.After(pause):
		}
	}
}

func (p prometheusClient) noAnswer(cause error) error {
	return fmt.Errorf("%w from Prometheus at %s: %w", query.ErrUnavailable, p.host, cause)
}

// publicError converts the outcome of a query to an error that a tenant may see. A warning is an error too:
// it means that part of the data is missing, and a peak may be in that part.
func (p prometheusClient) publicError(warnings promv1.Warnings, err error) error {
	if tooLarge := diagnoseSize(warnings, err); tooLarge != nil {
		return p.noAnswer(tooLarge)
	}
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		// The inner error leaves out the URL, which may hold the query.
		return fmt.Errorf("%w from Prometheus at %s: %w; check advise.prometheus", query.ErrUnavailable, p.host, urlErr.Err)
	}
	switch {
	case err != nil:
		return fmt.Errorf("%w from Prometheus at %s: %.300s; check advise.prometheus", query.ErrUnavailable, p.host, err.Error())
	case len(warnings) > 0:
		return fmt.Errorf("%w in full from Prometheus at %s: %.300s", query.ErrUnavailable, p.host, warnings[0])
	default:
		return nil
	}
}

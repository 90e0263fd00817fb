package advise

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	promapi "github.com/prometheus/client_golang/api"
	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	prommodel "github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// queryTimeout is a little over Prometheus's own default timeout.
const queryTimeout = 150 * time.Second

// errTooManySamples marks a query that needs more samples than Prometheus will load. Its text is the remedy.
var errTooManySamples = errors.New("raise its --query.max-samples, or use a shorter window")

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
	value, warnings, _, err := p.api.Query(ctx, promQL, at)
	vector, _ := value.(prommodel.Vector)
	return vector, p.publicError(warnings, err)
}

func (p prometheusClient) queryRange(ctx context.Context, points promv1.Range, promQL string) (prommodel.Matrix, error) {
	value, warnings, _, err := p.api.QueryRange(ctx, promQL, points)
	matrix, _ := value.(prommodel.Matrix)
	return matrix, p.publicError(warnings, err)
}

// labelValues returns the values of a label in the selected series that may have samples between two times.
func (p prometheusClient) labelValues(ctx context.Context, label string, from, to time.Time, selectors ...string) ([]string, error) {
	found, warnings, _, err := p.api.LabelValues(ctx, label, selectors, from, to)
	var values []string
	for _, value := range found {
		values = append(values, string(value))
	}
	return values, p.publicError(warnings, err)
}

// publicError converts the outcome of a query to an error that a tenant may see. A warning is an error too:
// it means that part of the data is missing, and a peak may be in that part.
func (p prometheusClient) publicError(warnings promv1.Warnings, err error) error {
	if urlErr, ok := errors.AsType[*url.Error](err); ok {
		// The inner error leaves out the URL, which may hold the query.
		return fmt.Errorf("%w from Prometheus at %s: %w; check advise.prometheus", query.ErrUnavailable, p.host, urlErr.Err)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "too many samples"):
		return fmt.Errorf("a query is too large for Prometheus at %s; %w", p.host, errTooManySamples)
	case err != nil:
		return fmt.Errorf("%w from Prometheus at %s: %.300s; check advise.prometheus", query.ErrUnavailable, p.host, err.Error())
	case len(warnings) > 0:
		return fmt.Errorf("%w in full from Prometheus at %s: %.300s", query.ErrUnavailable, p.host, warnings[0])
	default:
		return nil
	}
}

// inBatches calls read for each batch of at most batchSize names.
// If a batch needs more samples than Prometheus will load, its two halves are read instead, and so on.
func inBatches(names []string, batchSize int, read func(batch []string) error) error {
	for batch := range slices.Chunk(names, batchSize) {
		if err := readOrSplit(batch, read); err != nil {
			return err
		}
	}
	return nil
}

func readOrSplit(batch []string, read func(batch []string) error) error {
	err := read(batch)
	if !errors.Is(err, errTooManySamples) || len(batch) < 2 {
		return err
	}
	half := len(batch) / 2
	if err := readOrSplit(batch[:half], read); err != nil {
		return err
	}
	return readOrSplit(batch[half:], read)
}

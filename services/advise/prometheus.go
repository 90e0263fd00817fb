package advise

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/api"
	v1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/input/config"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// queryTimeout is a little over Prometheus's own default.
const queryTimeout = 150 * time.Second

var errTooLarge = errors.New("raise its --query.max-samples, or use a shorter window")

// prometheus is a client whose errors any tenant may see: they have no credential and no query.
type prometheus struct {
	api  v1.API
	host string
}

func newPrometheus(settings config.Prometheus) (prometheus, error) {
	u, err := url.Parse(settings.URL)
	if err != nil {
		return prometheus{}, errors.New("advise.prometheus.url is not a URL")
	}
	c := credentials{u.User, settings.TokenFile}
	u.User = nil
	client, err := api.NewClient(api.Config{Address: u.String(), Client: &http.Client{
		Transport: c, Timeout: queryTimeout,
		// Following a redirect would give the credentials to whoever it names.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}})
	return prometheus{v1.NewAPI(client), u.Host}, err
}

type credentials struct {
	user      *url.Userinfo
	tokenFile string
}

// RoundTrip reads the token each time, since Kubernetes rotates those that it mounts.
func (c credentials) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	if c.user != nil {
		password, _ := c.user.Password()
		r.SetBasicAuth(c.user.Username(), password)
	} else if c.tokenFile != "" {
		token, err := os.ReadFile(c.tokenFile)
		if err != nil { // it quotes the path, which may be the secret itself
			return nil, fmt.Errorf("read advise.prometheus.tokenFile: %w", errors.Unwrap(err))
		}
		r.Header.Set("Authorization", "Bearer "+strings.TrimSpace(string(token)))
	}
	return api.DefaultRoundTripper.RoundTrip(r)
}

func (p prometheus) instant(ctx context.Context, at time.Time, promQL string) (model.Vector, error) {
	value, warnings, _, err := p.api.Query(ctx, promQL, at)
	vector, _ := value.(model.Vector)
	return vector, p.explain(warnings, err)
}

func (p prometheus) over(ctx context.Context, r v1.Range, promQL string) (model.Matrix, error) {
	value, warnings, _, err := p.api.QueryRange(ctx, promQL, r)
	matrix, _ := value.(model.Matrix)
	return matrix, p.explain(warnings, err)
}

// values are those of a label, in the series that may have samples between two times.
func (p prometheus) values(ctx context.Context, label string, from, to time.Time, selectors ...string) (values []string, _ error) {
	found, warnings, _, err := p.api.LabelValues(ctx, label, selectors, from, to)
	for _, value := range found {
		values = append(values, string(value))
	}
	return values, p.explain(warnings, err)
}

// explain fails on a warning too. It means that part of the data is missing, and a peak may be in that part.
func (p prometheus) explain(warnings v1.Warnings, err error) error {
	if unreachable, ok := errors.AsType[*url.Error](err); ok {
		return fmt.Errorf("%w from Prometheus at %s: %w; check advise.prometheus", query.ErrUnavailable, p.host, unreachable.Err)
	}
	switch {
	case err != nil && strings.Contains(err.Error(), "too many samples"):
		return fmt.Errorf("a query is too large for Prometheus at %s; %w", p.host, errTooLarge)
	case err != nil:
		return fmt.Errorf("%w from Prometheus at %s: %.300s; check advise.prometheus", query.ErrUnavailable, p.host, err.Error())
	case len(warnings) > 0:
		return fmt.Errorf("%w in full from Prometheus at %s: %.300s", query.ErrUnavailable, p.host, warnings[0])
	}
	return nil
}

// in matches a namespace. PromQL's strings have Go's escapes.
func in(namespace string) string { return "namespace=" + strconv.Quote(namespace) }

// oneOf matches a label with any of some values.
func oneOf(label string, values []string) string {
	quoted := make([]string, len(values))
	for i, value := range values {
		quoted[i] = regexp.QuoteMeta(value)
	}
	return label + "=~" + strconv.Quote(strings.Join(quoted, "|"))
}

// within is the range for points that are a step apart. With the whole step, Prometheus 2
// would count a sample on the edge of two in both.
func within(step time.Duration) model.Duration { return model.Duration(step - time.Millisecond) }

// halving runs do on a batch, and on its halves if that is more than Prometheus will load.
func halving(batch []string, do func([]string) error) error {
	err := do(batch)
	if half := len(batch) / 2; half > 0 && errors.Is(err, errTooLarge) {
		err = halving(batch[:half], do)
		if err == nil {
			err = halving(batch[half:], do)
		}
	}
	return err
}

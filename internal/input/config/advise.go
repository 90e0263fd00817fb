package config

import (
	"fmt"
	"time"

	prommodel "github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Advise says where usage figures come from, and how they are judged.
// Its durations have Prometheus's type, so they may be written in days.
type Advise struct {
	Prometheus Prometheus `json:"prometheus"`
	// Window is how far back usage is read, unless a question says otherwise.
	Window prommodel.Duration `json:"window"`
	// Interval is the time between refreshes.
	Interval prommodel.Duration `json:"interval"`
	// IdleAfter is how long a GPU must go unused before it is listed as idle.
	IdleAfter prommodel.Duration `json:"idleAfter"`
}

// Prometheus says how to reach a Prometheus server. If URL is empty, there is none.
type Prometheus struct {
	URL string `json:"url"`
	// TokenFile holds a bearer token.
	TokenFile string `json:"tokenFile"`
}

const (
	day               = prommodel.Duration(24 * time.Hour)
	minAdviseDuration = prommodel.Duration(time.Second)
	maxAdviseDuration = 90 * day
)

var defaultAdvise = Advise{
	Window:    14 * day,
	Interval:  prommodel.Duration(time.Hour),
	IdleAfter: prommodel.Duration(time.Hour),
}

// CheckAdviseDuration returns an error if a window, or another of [Advise]'s durations, is out of range.
func CheckAdviseDuration(d prommodel.Duration) error {
	if d < minAdviseDuration || d > maxAdviseDuration {
		return fmt.Errorf("must be from %s to %s", minAdviseDuration, maxAdviseDuration)
	}
	return nil
}

func checkAdvise(at *yamldoc.Value, a Advise) {
	checkDuration := func(field string, d prommodel.Duration) {
		if err := CheckAdviseDuration(d); err != nil {
			at.Field(field).Errorf("%v", err)
		}
	}
	checkDuration("window", a.Window)
	checkDuration("interval", a.Interval)
	checkDuration("idleAfter", a.IdleAfter)
	if a.Prometheus != (Prometheus{}) {
		checkPrometheusURL(at.Field("prometheus", "url"), a.Prometheus)
	}
}

// checkPrometheusURL leaves the URL out of its messages, because the URL may hold a password.
func checkPrometheusURL(at *yamldoc.Value, p Prometheus) {
	u, ok := parseHTTPURL(p.URL)
	switch {
	case !ok:
		at.Errorf("expected the http or https URL of Prometheus, such as http://prometheus:9090")
	case u.RawQuery != "" || u.Fragment != "":
		at.Errorf("the URL may have no query or fragment; remove it")
	case u.User != nil && p.TokenFile != "":
		at.Errorf("the URL has a user, and there is a tokenFile too; keep one")
	}
}

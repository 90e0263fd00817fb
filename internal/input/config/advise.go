package config

import (
	"fmt"
	"net/url"
	"time"

	"github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Advise says where usage figures come from, and how they are judged. Its
// durations are Prometheus's, so they may be in days.
type Advise struct {
	Prometheus Prometheus `json:"prometheus"`
	// Window is how far back usage is read, unless a question says otherwise.
	Window model.Duration `json:"window"`
	// Interval is the time between refreshes.
	Interval model.Duration `json:"interval"`
	// IdleAfter is how long a GPU goes unused before it is listed.
	IdleAfter model.Duration `json:"idleAfter"`
}

// Prometheus says how to reach one. With no URL, there is none.
type Prometheus struct {
	URL string `json:"url"`
	// TokenFile holds a bearer token.
	TokenFile string `json:"tokenFile"`
}

const day = model.Duration(24 * time.Hour)

var defaultAdvise = Advise{Window: 14 * day, Interval: model.Duration(time.Hour), IdleAfter: model.Duration(time.Hour)}

// CheckAdviseDuration refuses a window, or another of [Advise]'s durations, that is out of range.
func CheckAdviseDuration(d model.Duration) error {
	if least, most := model.Duration(time.Second), 90*day; d < least || d > most {
		return fmt.Errorf("must be from %s to %s", least, most)
	}
	return nil
}

func checkAdvise(at *yamldoc.Value, a Advise) {
	for field, d := range map[string]model.Duration{"window": a.Window, "interval": a.Interval, "idleAfter": a.IdleAfter} {
		if err := CheckAdviseDuration(d); err != nil {
			at.Field(field).Errorf("%v", err)
		}
	}
	if a.Prometheus == (Prometheus{}) {
		return
	}
	// The messages leave out the URL, which may hold a password.
	at = at.Field("prometheus", "url")
	switch u, err := url.Parse(a.Prometheus.URL); {
	case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "":
		at.Errorf("expected the http or https URL of Prometheus, such as http://prometheus:9090")
	case u.RawQuery != "" || u.Fragment != "":
		at.Errorf("the URL may have no query or fragment; remove it")
	case u.User != nil && a.Prometheus.TokenFile != "":
		at.Errorf("the URL has a user, and there is a tokenFile too; keep one")
	}
}

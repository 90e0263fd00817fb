package config

import (
	"net/url"
	"regexp"
	"time"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// SlurmName is a pattern for a name that means nothing more to Slurm, and SlurmNameRule says it in words.
const (
	SlurmName     = `\w[\w.-]{0,63}`
	SlurmNameRule = "use up to 64 letters, digits, '_', '-' or '.', and begin with neither of the last two"
)

var slurmName = regexp.MustCompile(`^` + SlurmName + `$`)

// KillMargin is the time allowed for deleting a Pod and seeing it gone, beyond its grace period.
const KillMargin = 5 * time.Second

// MaxGrace is the longest grace period, in seconds, that is over before Slurm frees a member's node.
func (s *Slurm) MaxGrace() int64 {
	return int64((s.KillWait - s.PollInterval - KillMargin - 1) / time.Second)
}

func checkSlurmPool(at *yamldoc.Value, s *Slurm) {
	for _, field := range []string{"topology", "backfill"} {
		if at := at.Field(field); at.Present() {
			at.Errorf("this has no effect on a Slurm pool, where slurm.conf decides; remove it")
		}
	}
	at = at.Field("slurm")
	// The messages leave out the URL, which may hold a password.
	if u, err := url.Parse(s.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Hostname() == "" {
		at.Field("url").Errorf("expected the http or https URL of slurmrestd, such as http://slurmrestd:6820")
	} else if u.User != nil || u.RawQuery != "" || u.Fragment != "" {
		at.Field("url").Errorf("the URL may have no credentials, query or fragment; use user and tokenFile")
	}
	if s.TokenFile == "" {
		at.Field("tokenFile").Errorf("name the file that holds the token for slurmrestd")
	}
	if s.NodeLabel != "" {
		CheckKey(at.Field("nodeLabel"), s.NodeLabel)
	}
	for _, field := range []string{"killWait", "pollInterval", "keepAllocation"} {
		if at := at.Field(field); at.Text() != "" && !at.Faulty() {
			var written time.Duration // in s, a zero has become the default
			at.Decode(&written, yamldoc.Strict)
			if written <= 0 {
				at.Errorf("must be longer than zero")
			}
		}
	}
	if s.MaxGrace() < 1 && !at.Field("pollInterval").Faulty() {
		at.Field("killWait").Errorf("%s leaves no room for a grace period: it must be above pollInterval %s + 1s + %s; raise it, here and in slurm.conf",
			s.KillWait, s.PollInterval, KillMargin)
	}
}

func checkSlurmAccess(at *yamldoc.Value, access SlurmAccess) {
	checkSlurmNames(at.Field("accounts"), "an account", access.Accounts)
	checkSlurmNames(at.Field("partitions"), "a partition", access.Partitions)
	checkSlurmNames(at.Field("qos"), "a QoS", access.QoS)
	checkSlurmNames(at.Field("reservations"), "a reservation", access.Reservations)
	if len(access.Partitions) == 0 && len(access.QoS)+len(access.Reservations) > 0 {
		at.Errorf("a queue that lists qos or reservations has only what it lists; list its partitions too")
	}
}

func checkSlurmNames(at *yamldoc.Value, what string, names []string) {
	for i, name := range names {
		if !slurmName.MatchString(name) {
			at.Index(i).Errorf("%q is not %s's name; %s", name, what, SlurmNameRule)
		}
	}
}

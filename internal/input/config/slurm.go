package config

import (
	"cmp"
	"regexp"
	"time"

	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// Slurm says how to reach the Slurm installation that allocates the nodes of a pool.
type Slurm struct {
	URL       string `json:"url"`
	User      string `json:"user"`
	TokenFile string `json:"tokenFile"`
	// KillWait is the value of KillWait in slurm.conf.
	KillWait     time.Duration `json:"killWait"`
	PollInterval time.Duration `json:"pollInterval"`
	// NodeLabel, if set, is the label whose value is a node's name in Slurm.
	NodeLabel string `json:"nodeLabel"`
	// KeepAllocation is how long the Slurm job of a LeaderWorkerSet's group waits for the group to be created again.
	KeepAllocation time.Duration `json:"keepAllocation"`
}

// SlurmAccess says which Slurm identities a queue's gangs may run as, and what they may use. If the list of users,
// groups or accounts is empty, a gang may not choose one. The first entry of each list is the default, except for Reservations.
type SlurmAccess struct {
	Users    []uint32 `json:"users"`
	Groups   []uint32 `json:"groups"`
	Accounts []string `json:"accounts"`
	// Priority lets gangs set the priority of their jobs, which in Slurm only an operator may do.
	Priority bool `json:"priority"`
	// If Partitions is empty, Slurm decides which partitions, QoS and reservations the user may have.
	// Otherwise the queue has exactly what these three lists hold, on the authority of the pool's token.
	Partitions   []string `json:"partitions"`
	QoS          []string `json:"qos"`
	Reservations []string `json:"reservations"`
}

// SlurmName is a pattern for a name in which no character is special to Slurm. SlurmNameRule states the pattern in words.
const (
	SlurmName     = `\w[\w.-]{0,63}`
	SlurmNameRule = "use up to 64 letters, digits, '_', '-' or '.', and begin with neither of the last two"
)

var slurmNamePattern = regexp.MustCompile(`^` + SlurmName + `$`)

// KillMargin is the time, beyond a Pod's grace period, that is allowed for deleting the Pod and seeing that it is gone.
const KillMargin = 5 * time.Second

// MaxGrace returns the longest grace period, in seconds, that ends before Slurm frees a member's node. The poll interval,
// the grace period and KillMargin must add up to less than KillWait. With the defaults, 1s + 23s + 5s is less than 30s.
func (s *Slurm) MaxGrace() int64 {
	limit := s.KillWait - s.PollInterval - KillMargin
	return int64((limit - time.Nanosecond) / time.Second)
}

func (s *Slurm) fillDefaults() {
	s.KillWait = cmp.Or(s.KillWait, 30*time.Second)
	s.PollInterval = cmp.Or(s.PollInterval, time.Second)
	s.KeepAllocation = cmp.Or(s.KeepAllocation, time.Minute)
}

func checkSlurmPool(pool *yamldoc.Value, s *Slurm) {
	for _, name := range []string{"topology", "order", "backfill"} {
		if field := pool.Field(name); field.Present() {
			field.Errorf("this has no effect on a Slurm pool, where slurm.conf decides; remove it")
		}
	}
	at := pool.Field("slurm")
	checkSlurmURL(at.Field("url"), s.URL)
	if s.TokenFile == "" {
		at.Field("tokenFile").Errorf("name the file that holds the token for slurmrestd")
	}
	if s.NodeLabel != "" {
		CheckKey(at.Field("nodeLabel"), s.NodeLabel)
	}
	checkWrittenDuration(at.Field("killWait"))
	checkWrittenDuration(at.Field("pollInterval"))
	checkWrittenDuration(at.Field("keepAllocation"))
	if s.MaxGrace() < 1 && !at.Field("pollInterval").Faulty() {
		at.Field("killWait").Errorf(
			"%s leaves no room for a grace period: it must be above pollInterval %s + 1s + %s; raise it, here and in slurm.conf",
			s.KillWait, s.PollInterval, KillMargin)
	}
}

// checkSlurmURL leaves the URL out of its messages, because the URL may hold a password.
func checkSlurmURL(at *yamldoc.Value, text string) {
	u, ok := parseHTTPURL(text)
	switch {
	case !ok:
		at.Errorf("expected the http or https URL of slurmrestd, such as http://slurmrestd:6820")
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		at.Errorf("the URL may have no credentials, query or fragment; use user and tokenFile")
	}
}

// checkWrittenDuration decodes a duration again to check it, because fillDefaults has replaced a zero with the default.
func checkWrittenDuration(at *yamldoc.Value) {
	if at.Text() == "" || at.Faulty() {
		return
	}
	var written time.Duration
	at.Decode(&written, yamldoc.Strict)
	checkTimeout(at, written)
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

func checkSlurmNames(at *yamldoc.Value, noun string, names []string) {
	for i, name := range names {
		if !slurmNamePattern.MatchString(name) {
			at.Index(i).Errorf("%q is not %s's name; %s", name, noun, SlurmNameRule)
		}
	}
}

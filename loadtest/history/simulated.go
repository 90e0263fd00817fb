package history

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// The simulated clusters keep a value for each attempt, under ran.<cluster>.<queue>.<gang>.<attempt>.
const (
	simulatedStream = "KV_MUSTER_SIMULATED"
	simulatedPrefix = "$KV.MUSTER_SIMULATED.ran."
)

// simulatedMember is written when a member starts, with the end that it will have,
// and again if something ends it sooner.
type simulatedMember struct {
	Node      string    `json:"node"`
	StartedAt time.Time `json:"startedAt"`
	End       struct {
		State    events.MemberState `json:"state"`
		Reason   events.Reason      `json:"reason"`
		ExitCode int                `json:"exitCode"`
		EndedAt  time.Time          `json:"endedAt"`
	} `json:"end"`
}

// start has the time in it, so that a second start of a member does not hide the first.
type start struct {
	key  string
	rank int
	at   int64
}

type simulatedRuns map[start]Run

func (s simulatedRuns) note(subject string, value []byte) error {
	key, ok := strings.CutPrefix(subject, simulatedPrefix)
	if !ok {
		return nil
	}
	tokens := strings.Split(key, ".")
	attempt, err := strconv.Atoi(tokens[len(tokens)-1])
	if len(tokens) != 4 || err != nil {
		return fmt.Errorf("%s does not name a cluster, a queue, a gang and an attempt", subject)
	}
	var members map[int]simulatedMember
	if err := json.Unmarshal(value, &members); err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	for rank, m := range members {
		if m.StartedAt.IsZero() { // it was stopped before it started
			continue
		}
		run := Run{
			Gang: tokens[2], Attempt: attempt, Rank: rank, Cluster: tokens[0], Node: m.Node,
			Start: m.StartedAt, End: m.End.EndedAt, How: Exited, ExitCode: m.End.ExitCode,
		}
		switch {
		case m.End.State == events.MemberStopped:
			run.How = Stopped
		case m.End.Reason == events.ReasonMemberLost:
			run.How = Lost
		case m.End.Reason == events.ReasonTimeLimitExceeded:
			run.How = TimedOut
		}
		s[start{key, rank, m.StartedAt.UnixNano()}] = run
	}
	return nil
}

func (s simulatedRuns) runs() []Run { return slices.Collect(maps.Values(s)) }

package history

import (
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/muster-scheduler/muster/events"
)

// The simulated clusters store one value for each attempt, under the key ran.<cluster>.<queue>.<gang>.<attempt>.
// The value maps each rank to a [simulatedMember]. The format is repeated here because the checker must share
// no code with the services.
const (
	simulatedStream = "KV_MUSTER_SIMULATED"
	simulatedPrefix = "$KV.MUSTER_SIMULATED.ran."
)

// simulatedMember is written when a member starts, with the end that the member is due to have.
// It is written again if something ends the member sooner.
type simulatedMember struct {
	Node string `json:"node"`
	// StartedAt is zero for a member that was stopped before it started.
	StartedAt time.Time `json:"startedAt"`
	End       struct {
		State    events.MemberState `json:"state"`
		Reason   events.Reason      `json:"reason"`
		ExitCode int                `json:"exitCode"`
		EndedAt  time.Time          `json:"endedAt"`
	} `json:"end"`
}

func (m simulatedMember) ending() Ending {
	switch {
	case m.End.State == events.MemberStopped:
		return Stopped
	case m.End.Reason == events.ReasonMemberLost:
		return Lost
	case m.End.Reason == events.ReasonTimeLimitExceeded:
		return TimedOut
	default:
		return Exited
	}
}

// runID includes the time of the start, so that a second start of a member does not overwrite the first.
type runID struct {
	attemptKey     string
	rank           int
	startUnixNanos int64
}

// simulatedRuns has the latest state of every run on the simulated clusters.
type simulatedRuns map[runID]Run

// update applies one write to the simulated clusters' bucket. It ignores keys that are not those of an attempt.
func (s simulatedRuns) update(subject string, value []byte) error {
	key, isAttempt := strings.CutPrefix(subject, simulatedPrefix)
	if !isAttempt {
		return nil
	}
	tokens := strings.Split(key, ".")
	attempt, err := strconv.Atoi(tokens[len(tokens)-1])
	if len(tokens) != 4 || err != nil {
		return fmt.Errorf("%s does not name a cluster, a queue, a gang and an attempt", subject)
	}
	cluster, gang := tokens[0], tokens[2]

	var members map[int]simulatedMember
	if err := json.Unmarshal(value, &members); err != nil {
		return fmt.Errorf("%s: %w", subject, err)
	}
	for rank, member := range members {
		if member.StartedAt.IsZero() {
			continue
		}
		id := runID{attemptKey: key, rank: rank, startUnixNanos: member.StartedAt.UnixNano()}
		s[id] = Run{
			Gang:     gang,
			Attempt:  attempt,
			Rank:     rank,
			Cluster:  cluster,
			Node:     member.Node,
			Start:    member.StartedAt,
			End:      member.End.EndedAt,
			Ending:   member.ending(),
			ExitCode: member.End.ExitCode,
		}
	}
	return nil
}

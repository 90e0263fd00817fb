package history

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// LedgerScript is the command of a local member, for sh -c. The member appends one line to a shared file, the ledger,
// when it starts, and one when it ends. So the ledger shows what really ran, without any help from Muster.
//
// The arguments, after $0, are the ledger's path, the seconds to run, and the exit code. The script needs a date that
// knows %N. It calls date in a loop because SIGTERM goes to all the member's processes, and so may kill date.
const LedgerScript = `how=exited
trap how=stopped TERM
note() {
  until now=$(date +%s%N); do :; done
  echo "$now $MUSTER_GANG_ID $MUSTER_ATTEMPT $MUSTER_RANK $MUSTER_NODE $2 $3" >>"$1"
}
note "$1" started 0
[ $how = stopped ] || { sleep "$2" & wait; }
note "$1" $how "$3"
exit "$3"`

// ledgerLine is a line that [LedgerScript] wrote.
type ledgerLine struct {
	at     time.Time
	member ledgerMember
	// change is "started", or an [Ending].
	change   string
	exitCode int
}

type ledgerMember struct {
	gang    string
	attempt int
	rank    int
	node    string
}

func parseLedgerLine(text string) (ledgerLine, error) {
	var line ledgerLine
	var unixNanos int64
	member := &line.member
	_, err := fmt.Sscan(text, &unixNanos, &member.gang, &member.attempt, &member.rank, &member.node, &line.change, &line.exitCode)
	line.at = time.Unix(0, unixNanos).UTC()
	return line, err
}

// readLedger pairs each member's start with its end. A member that was killed wrote no end, so its run has none.
// With an error, it returns the runs of the lines before the bad one.
func readLedger(path string, setup Setup) ([]Run, error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var runs []Run
	latestRun := map[ledgerMember]int{} // an index in runs
	for i, lineText := range slices.Collect(strings.Lines(string(text))) {
		line, err := parseLedgerLine(lineText)
		if err != nil {
			return runs, fmt.Errorf("%s:%d: not a line of a ledger: %w", path, i+1, err)
		}
		if line.change == "started" {
			latestRun[line.member] = len(runs)
			runs = append(runs, Run{
				Gang:    line.member.gang,
				Attempt: line.member.attempt,
				Rank:    line.member.rank,
				Cluster: setup.localClusterOf(line.member.node),
				Node:    line.member.node,
				Start:   line.at,
			})
			continue
		}
		index, started := latestRun[line.member]
		if !started {
			return runs, fmt.Errorf("%s:%d: the member has no line for its start", path, i+1)
		}
		runs[index].End = line.at
		runs[index].Ending = Ending(line.change)
		runs[index].ExitCode = line.exitCode
	}
	return runs, nil
}

// localClusterOf returns the name of the local cluster that has the node, or "" if there is none.
func (s Setup) localClusterOf(nodeName string) string {
	for _, node := range s.Nodes {
		if node.Platform == Local && node.Name == nodeName {
			return node.Cluster
		}
	}
	return ""
}

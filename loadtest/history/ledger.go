package history

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"time"
)

// LedgerScript is a local member, for sh -c. Its arguments, after the name, are the ledger's
// path, the seconds to run, and the exit code. It needs a date that knows %N.
//
// SIGTERM goes to all its processes, so it may kill date, which is then asked again.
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

// readLedger pairs the lines that local members wrote. A member that was killed wrote no end.
func readLedger(path string, setup Setup) (runs []Run, err error) {
	if path == "" {
		return nil, nil
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	alive := map[Run]int{}
	for i, line := range slices.Collect(strings.Lines(string(text))) {
		var (
			member     Run
			nanos      int64
			what       string
			exitCode   int
			_, lineErr = fmt.Sscan(line, &nanos, &member.Gang, &member.Attempt, &member.Rank, &member.Node, &what, &exitCode)
		)
		index, started := alive[member]
		switch at := time.Unix(0, nanos).UTC(); {
		case lineErr != nil:
			return runs, fmt.Errorf("%s:%d: not a line of a ledger: %w", path, i+1, lineErr)
		case what == "started":
			alive[member] = len(runs)
			member.Start = at
			if n := slices.IndexFunc(setup.Nodes, func(n Node) bool { return n.Local && n.Name == member.Node }); n >= 0 {
				member.Cluster = setup.Nodes[n].Cluster
			}
			runs = append(runs, member)
		case started:
			runs[index].End, runs[index].How, runs[index].ExitCode = at, Ending(what), exitCode
		default:
			return runs, fmt.Errorf("%s:%d: the member has no line for its start", path, i+1)
		}
	}
	return runs, nil
}

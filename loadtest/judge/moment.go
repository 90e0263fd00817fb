package judge

import (
	"math"
	"time"
)

// moment is the time since the run's first event.
type moment time.Duration

// never is the end of a gang that has no time limit.
const never moment = math.MaxInt64

// after returns the moment that is a span later. Either may be never.
func (m moment) after(span moment) moment {
	if m == never || span == never {
		return never
	}
	return m + span
}

func (m moment) String() string {
	if m == never {
		return "no known time"
	}
	return time.Duration(m).Round(time.Millisecond).String()
}

package placement

import (
	"math"
	"time"
)

// instant is a time in Unix nanoseconds.
type instant int64

const (
	// never is the end of a gang that has no time limit.
	never instant = math.MaxInt64
	// soon is the end of a gang that is stopping. It is earlier than any time.
	soon instant = math.MinInt64
	// noTimeLimit is longer than any time limit.
	noTimeLimit time.Duration = math.MaxInt64
)

func instantOf(t time.Time) instant { return instant(t.UnixNano()) }

func (t instant) time() time.Time { return time.Unix(0, int64(t)).UTC() }

func (t instant) add(d time.Duration) instant {
	if d == noTimeLimit || t > never-instant(d) {
		return never
	}
	return t + instant(d)
}

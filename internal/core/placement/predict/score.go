package predict

import (
	"math"
	"time"
)

// ArrivalTakesOver is the wait after which a gang goes ahead of every score, by arrival.
const ArrivalTakesOver = 24 * time.Hour

// Cost is how much a gang would delay others. Backfill tries the lowest first.
// Size counts by its root: counted in full, it makes large gangs wait longer for no gain to the rest.
func Cost(predicted time.Duration, members int) float64 {
	return max(predicted, time.Second).Seconds() * math.Sqrt(float64(max(members, 1)))
}

// Score ranks a waiting gang: the highest goes first. It grows with the wait, but slowly, since
// [ArrivalTakesOver] already bounds that: a gang of twice the cost must wait 16 times as long to draw level.
func Score(wait, predicted time.Duration, members int) float64 {
	return math.Sqrt(math.Sqrt(max(wait, 0).Seconds())) / Cost(predicted, members)
}

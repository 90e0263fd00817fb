package advice

import (
	"fmt"
	"math"
	"strconv"
	"time"

	prommodel "github.com/prometheus/common/model"

	"github.com/muster-scheduler/muster/events"
)

// Mi is a mebibyte.
const Mi = 1 << 20

const day = 24 * time.Hour

// FormatCores formats an amount of CPU as a Kubernetes quantity, to the nearest millicore.
func FormatCores(cores float64) string {
	millicores := int64(math.Round(cores * 1000))
	if millicores%1000 == 0 {
		return strconv.FormatInt(millicores/1000, 10)
	}
	return fmt.Sprintf("%dm", millicores)
}

// FormatBytes formats an amount of memory as a Kubernetes quantity, rounded up to a mebibyte.
func FormatBytes(bytes float64) string {
	mebibytes := int64(math.Ceil(bytes / Mi))
	switch {
	case mebibytes == 0:
		return "0"
	case mebibytes%1024 == 0:
		return fmt.Sprintf("%dGi", mebibytes/1024)
	default:
		return fmt.Sprintf("%dMi", mebibytes)
	}
}

// FormatDuration formats a duration as Prometheus does, except that whole days are never weeks: it gives 14d, and not 2w.
func FormatDuration(d time.Duration) string {
	if d >= day && d%day == 0 {
		return fmt.Sprintf("%dd", d/day)
	}
	return prommodel.Duration(d).String()
}

// FormatRoundedDuration formats a duration rounded to its two largest units, such as 11d3h.
func FormatRoundedDuration(d time.Duration) string {
	switch {
	case d >= day:
		return FormatDuration(d.Round(time.Hour))
	case d >= time.Hour:
		return FormatDuration(d.Round(time.Minute))
	default:
		return FormatDuration(d.Round(time.Second))
	}
}

// FormatIdleTime formats the time for which a GPU has been idle.
func FormatIdleTime(gpu events.IdleGPU) string {
	text := FormatRoundedDuration(time.Duration(gpu.IdleSeconds * float64(time.Second)))
	if gpu.AtLeast {
		return "at least " + text
	}
	return text
}

// formatPercent formats a fraction as a percentage, rounded down.
func formatPercent(fraction float64) string {
	if fraction < 0.01 {
		return "under 1%"
	}
	return fmt.Sprintf("%.0f%%", math.Floor(100*fraction+1e-9))
}

func formatCount(n int, singular, plural string) string {
	if n == 1 {
		return "1 " + singular
	}
	return fmt.Sprintf("%d %s", n, plural)
}

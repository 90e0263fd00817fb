package advice

import (
	"fmt"
	"math"
	"strconv"
)

// Mi is a mebibyte.
const Mi = 1 << 20

// Cores writes an amount of CPU as a quantity, to the nearest millicore.
func Cores(cores float64) string {
	milli := int64(math.Round(cores * 1000))
	if milli%1000 == 0 {
		return strconv.FormatInt(milli/1000, 10)
	}
	return fmt.Sprintf("%dm", milli)
}

// Bytes writes an amount of memory as a quantity, rounded up to a mebibyte.
func Bytes(bytes float64) string {
	switch mi := int64(math.Ceil(bytes / Mi)); {
	case mi == 0:
		return "0"
	case mi%1024 == 0:
		return fmt.Sprintf("%dGi", mi/1024)
	default:
		return fmt.Sprintf("%dMi", mi)
	}
}

// roundUp keeps two significant digits of a number that is at least 10.
func roundUp(x float64) float64 {
	unit := math.Pow(10, math.Floor(math.Log10(x))-1)
	return math.Ceil(x/unit-1e-9) * unit
}

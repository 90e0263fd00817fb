package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Timestamp formats a time in the local zone. It returns "" for nil.
func Timestamp(t *time.Time) string {
	if t == nil {
		return ""
	}
	return t.Local().Format(time.RFC3339)
}

// Seconds converts a number of seconds to a duration.
func Seconds(seconds float64) time.Duration { return time.Duration(seconds * float64(time.Second)) }

// age formats the time since t as kubectl does.
func age(t time.Time) string { return duration.HumanDuration(time.Since(t)) }

// keyValues formats a map as "a=1, b=2".
func keyValues(values map[string]string) string {
	var parts []string
	for _, key := range slices.Sorted(maps.Keys(values)) {
		parts = append(parts, key+"="+values[key])
	}
	return strings.Join(parts, ", ")
}

// gangSize formats a size as "8", or as "8 (min 6)" if the gang has extras.
func gangSize(size, minimum int) string {
	if minimum == size {
		return strconv.Itoa(size)
	}
	return fmt.Sprintf("%d (min %d)", size, minimum)
}

// joinFirstFew formats a long list as "a, b, c, d, and 3 more".
func joinFirstFew(parts []string) string {
	const shown = 4
	if len(parts) <= shown {
		return strings.Join(parts, ", ")
	}
	return fmt.Sprintf("%s, and %d more", strings.Join(parts[:shown], ", "), len(parts)-shown)
}

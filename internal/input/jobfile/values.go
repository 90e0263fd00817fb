package jobfile

import (
	"cmp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/input/yamldoc"
)

// These functions read a value from its text, so they serve fields and annotations alike.

// readText reads text that has a limited length and no control characters.
func readText(at *yamldoc.Value, maxBytes int) string {
	text := at.Text()
	if len(text) > maxBytes {
		at.Errorf("this is %d bytes long, and the limit is %d", len(text), maxBytes)
	} else if strings.ContainsFunc(text, unicode.IsControl) {
		at.Errorf("%q has a control character; remove it", text)
	}
	return text
}

// readInt reads a whole number that is at least minimum. It returns the default for an
// absent value. For an invalid value it returns the default, raised to the minimum if need be.
func readInt(at *yamldoc.Value, minimum, defaultValue int) int {
	if !at.Present() {
		return defaultValue
	}
	n, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(at.Text()), ".0"))
	if err != nil || n < minimum {
		at.Errorf("expected a whole number, %d or more, but found %q", minimum, at.Text())
		return max(defaultValue, minimum)
	}
	return n
}

// readOptionalInt reads a whole number in a range. Unlike readInt, it takes an empty value as unset.
func readOptionalInt(at *yamldoc.Value, minimum, maximum int64) (n int64, isSet bool) {
	if at.Text() == "" {
		return 0, false
	}
	n, err := strconv.ParseInt(at.Text(), 10, 64)
	if err != nil || n < minimum || n > maximum {
		at.Errorf("expected a whole number from %d to %d, but found %q", minimum, maximum, at.Text())
		return 0, false
	}
	return n, true
}

// readChoice reads one of the choices. It returns the default for an empty or invalid value.
func readChoice[T ~string](at *yamldoc.Value, defaultValue T, choices []T) T {
	choice := cmp.Or(T(at.Text()), defaultValue)
	if !slices.Contains(choices, choice) {
		at.Errorf("%q is not one of %q", choice, choices)
		return defaultValue
	}
	return choice
}

func faultAt(at *yamldoc.Value, message string) events.Fault {
	return events.Fault{Path: at.Path(), Line: at.Line(), Message: message}
}

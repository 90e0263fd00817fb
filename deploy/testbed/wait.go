//go:build e2e

package testbed

import (
	"flag"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

const pollInterval = 200 * time.Millisecond

var waitTimeout = flag.Duration("patience", 90*time.Second, "how long to wait for any one condition")

// failedAssertions is an [assert.TestingT] that collects the failures, and does not fail the test.
type failedAssertions []string

func (f *failedAssertions) Errorf(format string, args ...any) {
	*f = append(*f, fmt.Sprintf(format, args...))
}

// Eventually calls check until all its assertions hold at once. Unlike testify's Eventually,
// it calls check on the test's goroutine, so check may also end the test.
func Eventually(t testing.TB, check func(c assert.TestingT)) {
	t.Helper()
	began := time.Now()
	for {
		var failed failedAssertions
		check(&failed)
		if len(failed) == 0 {
			return
		}
		waited := time.Since(began)
		if waited > *waitTimeout {
			t.Fatalf("still, after %s:%s", *waitTimeout, strings.Join(failed, ""))
		}
		// A long wait polls less often, since many checks start a process.
		time.Sleep(min(pollInterval+waited/10, time.Second))
	}
}

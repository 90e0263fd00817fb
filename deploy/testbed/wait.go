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

const poll = 200 * time.Millisecond

var patience = flag.Duration("patience", 90*time.Second, "how long to wait for any one condition")

type failures []string

func (f *failures) Errorf(format string, args ...any) { *f = append(*f, fmt.Sprintf(format, args...)) }

// Eventually waits until all of check's assertions hold at once. Unlike testify's,
// it runs them on the test's goroutine, where they may also end the test.
func Eventually(t testing.TB, check func(c assert.TestingT)) {
	t.Helper()
	// A long wait looks less often, since many checks start a process.
	for began := time.Now(); ; time.Sleep(min(poll+time.Since(began)/10, time.Second)) {
		var failed failures
		check(&failed)
		if len(failed) == 0 {
			return
		} else if time.Since(began) > *patience {
			t.Fatalf("still, after %s:%s", *patience, strings.Join(failed, ""))
		}
	}
}

package load

import (
	"cmp"
	"errors"
	"io"
	"math"
	"os"
	"path/filepath"
	"time"

	"k8s.io/client-go/rest"
)

// The defaults of [Options].
const (
	DefaultOutstanding = 200
	DefaultDrain       = time.Minute
	DefaultLongest     = 3 * time.Second
)

// Options say what load to make. At least one of Gangs, Duration and Stop must be set, and the first to be reached ends the submitting.
type Options struct {
	// Config is the text of the installation's configuration.
	Config []byte
	// Kubernetes, if set, is a client for the cluster of [KubernetesConfig]. Gangs then go there, and some are Jobs.
	Kubernetes rest.Interface
	// Seed fixes the gangs, their order, and what each user does.
	Seed uint64
	// Rate is in gangs a second. 0 means as fast as Outstanding allows.
	Rate float64
	// Outstanding is the most gangs that are submitted and have not ended. It also holds back a fixed Rate.
	Outstanding int

	// Gangs is how many gangs to submit.
	Gangs int
	// Duration is how long to submit gangs.
	Duration time.Duration
	// Stop ends the submitting when it is closed.
	Stop <-chan struct{}

	// Drain is the longest wait for the last gangs to end. It is also the longest wait for any gang
	// to end when Outstanding is reached.
	Drain time.Duration
	// Longest is the longest time for which a member of the mix runs. Most run for less than a tenth of that.
	Longest time.Duration
	// LongGangs, if set, keeps one long gang running in each pool beside the mix. Each runs for one to two times
	// this duration. The installation must have one of this package's configurations.
	LongGangs time.Duration
	// Ledger is the path of the file to which local members append. If it is empty, no gang goes to a local cluster.
	Ledger string
	// Progress, if set, gets a line every few seconds.
	Progress io.Writer
}

func (o *Options) setDefaults() {
	o.Outstanding = cmp.Or(o.Outstanding, DefaultOutstanding)
	o.Drain = cmp.Or(o.Drain, DefaultDrain)
	o.Longest = cmp.Or(o.Longest, DefaultLongest)
}

func (o *Options) validate() error {
	switch {
	case math.IsNaN(o.Rate) || o.Rate < 0 || o.Outstanding < 0 || o.Gangs < 0 || o.Duration < 0 || o.Drain < 0:
		return errors.New("the rate, counts and durations cannot be negative")
	case o.Longest < 100*time.Millisecond:
		return errors.New("the longest member must run for 100ms or more")
	case o.Gangs == 0 && o.Duration == 0 && o.Stop == nil:
		return errors.New("the load would never stop; give a number of gangs or a duration")
	default:
		return nil
	}
}

// createLedger creates an empty ledger. It returns the absolute path, since members start in another folder.
func createLedger(path string) (string, error) {
	path, err := filepath.Abs(path)
	if err != nil {
		return "", err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	return path, os.WriteFile(path, nil, 0o644)
}

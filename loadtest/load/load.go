// Package load publishes gangs as users do, and records what becomes of them.
package load

import (
	"context"
	"io"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/loadtest/history"
)

// Config is an installation that suits the mix. It sets neither replicas nor storage, so a caller may append them.
const Config = `assemblyTimeout: 5s
queues:
  - {name: research, weight: 2}
  - {name: product}
  - {name: batch}
  - {name: students}
priorityClasses:
  - {name: low, value: 100, preemptible: true}
  - {name: urgent, value: 10000}
pools:
  - {name: default, topology: [rack]}
  - {name: wide}
  - {name: small}
  - {name: host}
clusters:
  - name: main
    simulated:
      nodes:
        - {name: a, count: 4, labels: {rack: a}, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8}}
        - {name: b, count: 4, labels: {rack: b}, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8}}
  - name: east
    pool: wide
    simulated:
      nodes:
        - {name: e, count: 4, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8}}
  - name: west
    pool: wide
    simulated:
      nodes:
        - {name: w, count: 4, resources: {cpu: 8, memory: 32Gi, nvidia.com/gpu: 8}}
  - name: annex
    pool: small
    simulated:
      nodes:
        - {name: s, count: 6, resources: {cpu: 8, memory: 32Gi}}
  - name: host
    pool: host
    local:
      nodes:
        - {name: h, count: 2, resources: {cpu: 2, memory: 4Gi}}
`

// Options say what load to make. At least one of Gangs, Duration and Stop must end it.
type Options struct {
	// Config is the text of the installation's configuration.
	Config []byte
	Seed   uint64
	// Rate is in gangs a second. 0 is flat out.
	Rate float64
	// Outstanding bounds the gangs that are submitted and have not ended. The default is 200.
	Outstanding int
	Gangs       int
	Duration    time.Duration
	// Stop ends the submitting when it is closed.
	Stop <-chan struct{}
	// Drain bounds the wait for the last gangs to end. The default is a minute.
	Drain time.Duration
	// Ledger is the file to which local members append. Without it, no gang goes to a local cluster.
	Ledger string
	// Progress gets a line every few seconds, if it is set.
	Progress io.Writer
}

// Run makes the load, waits for it to drain, and returns what happened. The connection
// should reconnect without limit. If ctx ends, Run returns what it has, with an error.
func Run(context.Context, *nats.Conn, Options) (*history.History, error) { panic("not written yet") }

// ReadSetup reads a configuration's nodes, classes and timeouts.
func ReadSetup([]byte) (history.Setup, error) { panic("not written yet") }

// Report is a run's throughput and latencies.
type Report struct {
	Gangs          int     `json:"gangs"`
	GangsPerSecond float64 `json:"gangsPerSecond"`
}

// Measure makes the report of a history.
func Measure(*history.History) Report { panic("not written yet") }

// Print writes the report for people.
func (Report) Print(io.Writer) { panic("not written yet") }

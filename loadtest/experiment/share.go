package experiment

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/protocol/query"
	"github.com/muster-scheduler/muster/loadtest/load"
	"github.com/muster-scheduler/muster/loadtest/testenv"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

const (
	scaledReplicas = 3
	// minMessageShare is the least fraction of a service's messages that each replica must handle: half of an even share.
	minMessageShare = 0.5 / scaledReplicas
	// maxCPURise is the largest fraction by which CPU per gang may rise when the services are scaled out.
	maxCPURise = 0.25
	// leaseSpreadTimeout is how long the replicas get to share out their leases before the load begins.
	leaseSpreadTimeout = 30 * time.Second
)

// Share makes the same load with one replica of each service and then with three. It checks that
// the three share the work, and that they do not need much more CPU for it.
type Share struct {
	Seed  uint64
	Gangs int
	Rate  float64
}

// Run implements [Experiment]. Each of the two loads has a new environment.
func (s Share) Run(ctx context.Context, options testenv.Options, progress io.Writer) (Result, error) {
	one, err := s.runWithReplicas(ctx, options, 1, progress)
	if err != nil {
		return nil, err
	}
	three, err := s.runWithReplicas(ctx, options, scaledReplicas, progress)
	if err != nil {
		return nil, err
	}
	return shareResult{One: one, Three: three}, nil
}

func (s Share) runWithReplicas(ctx context.Context, options testenv.Options, replicas int, progress io.Writer) (usage, error) {
	printLine(progress, "replicas of each service: %d", replicas)
	options.Dir = filepath.Join(options.Dir, fmt.Sprint("replicas-", replicas))
	options.Config = load.Config
	options.Replicas = replicas
	options.Gangs = s.Gangs

	var used usage
	err := testenv.Run(ctx, options, func(ctx context.Context, env *testenv.Env) error {
		var err error
		used, err = s.measure(ctx, env, options.Dir, progress)
		return err
	})
	return used, err
}

func (s Share) measure(ctx context.Context, env *testenv.Env, dir string, progress io.Writer) (usage, error) {
	before, err := awaitEvenLeases(ctx, env)
	if err != nil {
		return usage{}, err
	}
	if err := querySucceededGangs(ctx, env.JS.Conn()); err != nil {
		return usage{}, err
	}
	recorded, err := runLoad(ctx, env, load.Options{Seed: s.Seed, Gangs: s.Gangs, Rate: s.Rate, Progress: progress})
	if err != nil {
		return usage{}, err
	}
	after, err := takeSnapshot(ctx, env)
	if err != nil {
		return usage{}, err
	}
	audit, err := saveAndAudit(ctx, env, dir, recorded)
	if err != nil {
		return usage{}, err
	}
	return usageBetween(before, after, audit), nil
}

// awaitEvenLeases returns a snapshot once every service's leases are shared out evenly, or after leaseSpreadTimeout.
func awaitEvenLeases(ctx context.Context, env *testenv.Env) (snapshot, error) {
	deadline := time.Now().Add(leaseSpreadTimeout)
	for {
		current, err := takeSnapshot(ctx, env)
		if err != nil {
			return nil, err
		}
		isUneven := func(service string) bool { return !leasesAreEven(current.leasesByReplica(service)) }
		if !slices.ContainsFunc(leasedServices, isUneven) || time.Now().After(deadline) {
			return current, nil
		}
		wait.Sleep(ctx, time.Second)
	}
}

// leasesAreEven reports whether every replica holds a lease, and no replica holds two more than another.
func leasesAreEven(leasesByReplica [][]string) bool {
	var counts []int
	for _, leases := range leasesByReplica {
		counts = append(counts, len(leases))
	}
	return slices.Min(counts) > 0 && slices.Max(counts)-slices.Min(counts) <= 1
}

// querySucceededGangs gives the gateways work: from now on, it asks about each gang that succeeds.
func querySucceededGangs(ctx context.Context, conn *nats.Conn) error {
	_, err := conn.Subscribe(events.Subject("", "", events.Succeeded), func(msg *nats.Msg) {
		event, err := events.Decode(msg.Data)
		if err != nil {
			return
		}
		ctx, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		// The answer does not matter, since the gateways' metrics count the questions that they answered.
		_, _ = query.Get.Ask(ctx, conn, event.Queue(), query.GangRequest{ID: event.Subject}, 0)
	})
	return err
}

// usage is what one load cost, and which replicas did the work.
type usage struct {
	Audit
	Services []serviceUsage `json:"services"`
	// ServicesCPU and WithNATSCPU are in milliseconds per gang.
	ServicesCPU float64 `json:"servicesCpuMsPerGang"`
	WithNATSCPU float64 `json:"withNatsCpuMsPerGang"`
}

type serviceUsage struct {
	Service string  `json:"service"`
	CPU     float64 `json:"cpuMsPerGang"`
	// Messages counts the messages that each replica handled.
	Messages []float64 `json:"messages"`
	// Owns has the pools or clusters of each replica. It is nil for a service that has no leases.
	Owns [][]string `json:"owns,omitempty"`
}

func usageBetween(before, after snapshot, audit Audit) usage {
	cpuPerGang := func(service string) float64 {
		seconds := after.sum(service, cpuMetric) - before.sum(service, cpuMetric)
		return 1000 * seconds / float64(audit.Load.Gangs)
	}
	total := usage{Audit: audit}
	for _, service := range testenv.Services {
		used := serviceUsage{Service: service, CPU: cpuPerGang(service), Owns: after.leasesByReplica(service)}
		for replica := range after[service] {
			used.Messages = append(used.Messages, handledMessages(after[service][replica])-handledMessages(before[service][replica]))
		}
		total.Services = append(total.Services, used)
		total.ServicesCPU += used.CPU
	}
	total.WithNATSCPU = total.ServicesCPU + cpuPerGang(testenv.NATS)
	return total
}

func handledMessages(metrics testenv.Metrics) float64 {
	return metrics.Where("result", "done").Sum("muster_messages_total")
}

// division describes how the replicas divided the service's work, and reports whether that is fair.
// A service that has leases is judged by those, and any other by its messages.
func (s serviceUsage) division() (description string, fair bool) {
	var parts []string
	if s.Owns != nil {
		for _, leases := range s.Owns {
			parts = append(parts, "["+strings.Join(leases, " ")+"]")
		}
		return strings.Join(parts, " "), leasesAreEven(s.Owns)
	}
	var total float64
	for _, count := range s.Messages {
		total += count
	}
	for _, count := range s.Messages {
		parts = append(parts, fmt.Sprintf("%.0f%%", 100*count/max(total, 1)))
	}
	fair = total > 0 && slices.Min(s.Messages) >= minMessageShare*total
	return fmt.Sprintf("%s of %.0f messages", strings.Join(parts, " "), total), fair
}

type shareResult struct {
	One   usage `json:"one"`
	Three usage `json:"three"`
}

// cpuComparison has the CPU per gang of some processes, with one replica and with three.
type cpuComparison struct {
	name       string
	one, three float64
}

func (c cpuComparison) rise() float64 { return c.three/c.one - 1 }

func (c cpuComparison) printRow(table io.Writer, target string) {
	printLine(table, "%s\t%.2f ms\t%.2f ms\t%+.0f%%\t%s", c.name, c.one, c.three, 100*c.rise(), target)
}

// cpuTotals are the comparisons to which maxCPURise applies.
func (r shareResult) cpuTotals() []cpuComparison {
	return []cpuComparison{
		{name: "services", one: r.One.ServicesCPU, three: r.Three.ServicesCPU},
		{name: "services and NATS", one: r.One.WithNATSCPU, three: r.Three.WithNATSCPU},
	}
}

func (r shareResult) Print(w io.Writer) {
	printTable(w, func(table io.Writer) {
		printLine(table, "SERVICE\tTHREE REPLICAS' PARTS\tFAIR")
		for _, used := range r.Three.Services {
			description, fair := used.division()
			printLine(table, "%s\t%s\t%s", used.Service, description, metOrMissed(fair))
		}
	})
	printTable(w, func(table io.Writer) {
		printLine(table, "CPU PER GANG\tONE REPLICA\tTHREE\tRISE\tTARGET OF %.0f%%", 100*maxCPURise)
		for i, used := range r.One.Services {
			cpuComparison{name: used.Service, one: used.CPU, three: r.Three.Services[i].CPU}.printRow(table, "")
		}
		for _, total := range r.cpuTotals() {
			total.printRow(table, metOrMissed(total.rise() <= maxCPURise))
		}
	})
	printLine(w, "%d gangs, at %.1f a second with one replica and %.1f with three.",
		r.One.Load.Gangs, r.One.Load.GangsPerSecond, r.Three.Load.GangsPerSecond)
}

func (r shareResult) Err() error {
	errs := []error{r.One.Err(), r.Three.Err()}
	for _, used := range r.Three.Services {
		if description, fair := used.division(); !fair {
			errs = append(errs, fmt.Errorf("the work of %s is not shared out: %s", used.Service, description))
		}
	}
	for _, total := range r.cpuTotals() {
		if total.rise() > maxCPURise {
			errs = append(errs, fmt.Errorf("the CPU per gang of %s rose by %.0f%%", total.name, 100*total.rise()))
		}
	}
	return errors.Join(errs...)
}

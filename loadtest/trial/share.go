package trial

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
	"github.com/muster-scheduler/muster/loadtest/rig"
)

const (
	manyReplicas = 3
	// fairPart is the least that a replica must take: half of an even part.
	fairPart = 0.5 / manyReplicas
	// cpuTarget is the most by which CPU per gang may rise.
	cpuTarget = 0.25
	// spreadTime is how long leases are given to spread.
	spreadTime = 30 * time.Second
)

var owners = []string{"place", "bind", "observe"}

// Share makes the same load with one replica of each service, and with three.
type Share struct {
	Seed  uint64
	Gangs int
	Rate  float64
}

type shareOutcome struct {
	One   usage `json:"one"`
	Three usage `json:"three"`
}

// usage is what one load cost, and who did the work.
type usage struct {
	Audit
	Services []serviceUsage `json:"services"`
	// These are milliseconds of CPU per gang.
	ServicesCPU float64 `json:"servicesCpuMsPerGang"`
	WithNATSCPU float64 `json:"withNatsCpuMsPerGang"`
}

// serviceUsage has an item for each replica in Messages and, for a service with owners, in Owns.
type serviceUsage struct {
	Service  string     `json:"service"`
	CPU      float64    `json:"cpuMsPerGang"`
	Messages []float64  `json:"messages"`
	Owns     [][]string `json:"owns,omitempty"`
}

// Run does so on two new rigs, one after the other.
func (s Share) Run(ctx context.Context, o rig.Options, progress io.Writer) (Outcome, error) {
	one, err := s.measure(ctx, o, 1, progress)
	if err != nil {
		return nil, err
	}
	three, err := s.measure(ctx, o, manyReplicas, progress)
	if err != nil {
		return nil, err
	}
	return shareOutcome{one, three}, nil
}

func (s Share) measure(ctx context.Context, o rig.Options, replicas int, progress io.Writer) (u usage, _ error) {
	say(progress, "replicas of each service: %d", replicas)
	o.Dir, o.Config, o.Replicas, o.Gangs = filepath.Join(o.Dir, fmt.Sprint("replicas-", replicas)), load.Config, replicas, s.Gangs
	err := rig.Run(ctx, o, func(ctx context.Context, r *rig.Rig) error {
		before, err := awaitSpread(ctx, r)
		if err != nil {
			return err
		}
		if err := askAfterEach(ctx, r.JS.Conn()); err != nil {
			return err
		}
		h, err := runLoad(ctx, r, load.Options{Seed: s.Seed, Gangs: s.Gangs, Rate: s.Rate, Progress: progress})
		if err != nil {
			return err
		}
		after, err := read(ctx, r)
		if err != nil {
			return err
		}
		u.Audit, err = audit(ctx, r, o.Dir, h)
		if err != nil {
			return err
		}
		perGang := func(service string) float64 {
			return 1000 * (after.sum(service, cpuMetric) - before.sum(service, cpuMetric)) / float64(u.Load.Gangs)
		}
		for _, service := range rig.Services {
			used := serviceUsage{Service: service, CPU: perGang(service), Owns: after.owns(service)}
			for i := range replicas {
				used.Messages = append(used.Messages, handled(after[service][i])-handled(before[service][i]))
			}
			u.Services, u.ServicesCPU = append(u.Services, used), u.ServicesCPU+used.CPU
		}
		u.WithNATSCPU = u.ServicesCPU + perGang(rig.NATS)
		return nil
	})
	return u, err
}

func handled(m rig.Metrics) float64 { return m.Where("result", "done").Sum("muster_messages_total") }

// awaitSpread returns a reading once leases have spread, or have had their time to.
func awaitSpread(ctx context.Context, r *rig.Rig) (reading, error) {
	for giveUp := time.Now().Add(spreadTime); ; rig.Sleep(ctx, time.Second) {
		now, err := read(ctx, r)
		uneven := func(service string) bool { return !even(now.owns(service)) }
		if err != nil || !slices.ContainsFunc(owners, uneven) || time.Now().After(giveUp) {
			return now, err
		}
	}
}

// askAfterEach gives the gateway work: a question about each gang that succeeds.
func askAfterEach(ctx context.Context, nc *nats.Conn) error {
	_, err := nc.Subscribe(events.Subject("", "", events.Succeeded), func(msg *nats.Msg) {
		if e, err := events.Decode(msg.Data); err == nil {
			ctx, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			_, _ = query.Get.Ask(ctx, nc, e.Queue(), query.GangRequest{ID: e.Subject}, 0) // the gateways count their answers
		}
	})
	return err
}

// even is whether every replica owns something, and none owns two more than another.
func even(owns [][]string) bool {
	var counts []int
	for _, owned := range owns {
		counts = append(counts, len(owned))
	}
	return slices.Min(counts) > 0 && slices.Max(counts)-slices.Min(counts) <= 1
}

// division says how the replicas divided the work, and whether that is fair.
func (s serviceUsage) division() (string, bool) {
	var parts []string
	if s.Owns != nil {
		for _, owned := range s.Owns {
			parts = append(parts, "["+strings.Join(owned, " ")+"]")
		}
		return strings.Join(parts, " "), even(s.Owns)
	}
	var total float64
	for _, n := range s.Messages {
		total += n
	}
	for _, n := range s.Messages {
		parts = append(parts, fmt.Sprintf("%.0f%%", 100*n/max(total, 1)))
	}
	return fmt.Sprintf("%s of %.0f messages", strings.Join(parts, " "), total), total > 0 && slices.Min(s.Messages) >= fairPart*total
}

type cost struct {
	of         string
	one, three float64
}

func (c cost) rise() float64 { return c.three/c.one - 1 }

func (o shareOutcome) costs() []cost {
	return []cost{{"services", o.One.ServicesCPU, o.Three.ServicesCPU}, {"services and NATS", o.One.WithNATSCPU, o.Three.WithNATSCPU}}
}

func (o shareOutcome) Print(w io.Writer) {
	table(w, func(w io.Writer) {
		say(w, "SERVICE\tTHREE REPLICAS' PARTS\tFAIR")
		for _, s := range o.Three.Services {
			parts, fair := s.division()
			say(w, "%s\t%s\t%s", s.Service, parts, verdict(fair))
		}
	})
	table(w, func(w io.Writer) {
		say(w, "CPU PER GANG\tONE REPLICA\tTHREE\tRISE\tTARGET OF %.0f%%", 100*cpuTarget)
		row := func(c cost, verdict string) {
			say(w, "%s\t%.2f ms\t%.2f ms\t%+.0f%%\t%s", c.of, c.one, c.three, 100*c.rise(), verdict)
		}
		for i, s := range o.One.Services {
			row(cost{s.Service, s.CPU, o.Three.Services[i].CPU}, "")
		}
		for _, c := range o.costs() {
			row(c, verdict(c.rise() <= cpuTarget))
		}
	})
	say(w, "%d gangs, at %.1f a second with one replica and %.1f with three.", o.One.Load.Gangs, o.One.Load.GangsPerSecond, o.Three.Load.GangsPerSecond)
}

func (o shareOutcome) Err() error {
	err := errors.Join(o.One.Err(), o.Three.Err())
	for _, s := range o.Three.Services {
		if parts, fair := s.division(); !fair {
			err = errors.Join(err, fmt.Errorf("the work of %s is not shared out: %s", s.Service, parts))
		}
	}
	for _, c := range o.costs() {
		if c.rise() > cpuTarget {
			err = errors.Join(err, fmt.Errorf("the CPU per gang of %s rose by %.0f%%", c.of, 100*c.rise()))
		}
	}
	return err
}

package speed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/rig"
)

// passing is how many gangs are timed as they leave a line.
const passing = 2000

// waiting compares a run with one of a tenth of the gangs, and that with one of a tenth of the nodes.
func (r *run) waiting(ctx context.Context) error {
	var costs []float64
	for _, size := range []struct{ nodes, gangs int }{{nodes, r.Waiting / 10}, {nodes / 10, r.Waiting / 10}, {nodes, r.Waiting}} {
		if err := r.onMuster(ctx, r.apart, size.nodes, func(p *pipeline) error {
			holder, err := p.fill(ctx, size.nodes)
			if err != nil {
				return err
			}
			joining, err := p.flatOut(ctx, size.gangs, events.Subject("", "", events.Unschedulable))
			if err == nil && size.gangs == r.Waiting {
				err = r.memory(ctx, p)
			}
			if err != nil {
				return err
			}
			leaving, err := p.letThrough(ctx, holder, min(passing, size.gangs))
			if err != nil {
				return err
			}
			costs = append(costs, 1000/joining.perCPUSecond()+1000/leaving.perCPUSecond())
			r.note(fmt.Sprintf("%d wait on %d nodes", size.gangs, size.nodes), costs[len(costs)-1], "ms of CPU per gang")
			return nil
		}); err != nil {
			return err
		}
	}
	r.atMost("cost per gang at ten times the gangs", costs[2]/costs[0], 2, "times")
	r.atMost("cost per gang at ten times the nodes", costs[0]/costs[1], 2, "times")
	return nil
}

// fill has gangs hold every node, and returns the subject that cancels one of them.
func (p *pipeline) fill(ctx context.Context, nodes int) (cancel string, err error) {
	running := events.Subject("", "", events.Running)
	first, err := p.js.Conn().SubscribeSync(running)
	if err == nil {
		err = first.AutoUnsubscribe(1)
	}
	if err != nil {
		return "", err
	}
	defer func(before func(int) (string, []byte)) { p.submission = before }(p.submission)
	p.submission = submission(gangSize, "1000h")
	if _, err := p.flatOut(ctx, nodes/gangSize, running); err != nil {
		return "", err
	}
	msg, err := first.NextMsg(rig.Patience)
	if err != nil {
		return "", err
	}
	tokens := strings.Split(msg.Subject, ".")
	return events.CancelSubject(tokens[2], tokens[3]), nil
}

// letThrough frees one gang's room, through which those in line then pass one by one.
func (p *pipeline) letThrough(ctx context.Context, cancel string, gangs int) (cost, error) {
	ended, err := p.js.Conn().SubscribeSync(p.ends)
	if err != nil {
		return cost{}, err
	}
	began, before := time.Now(), p.cpuTime()
	_, err = p.js.Publish(ctx, cancel, nil)
	for i := 0; i < gangs && err == nil; i++ {
		_, err = ended.NextMsg(rig.Patience)
	}
	return cost{gangs, time.Since(began), p.cpuTime() - before}, err
}

// memory is taken after a question, since gateway then has its index too.
func (r *run) memory(ctx context.Context, p *pipeline) error {
	self, err := procfs.Self()
	if err == nil {
		err = rig.Await(ctx, "an answer about the queues", p.ask)
	}
	if err != nil {
		return err
	}
	services, err := p.apart.NewStatus()
	servers, serversErr := self.NewStatus()
	r.atMost("the services' peak resident memory", float64(services.VmHWM>>20), 1024, "MiB")
	r.note("resident memory of NATS then", float64(servers.VmRSS>>20), "MiB")
	return errors.Join(err, serversErr)
}

package speed

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/prometheus/procfs"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// maxGangsLeaving is the most gangs that are timed as they leave a line.
const maxGangsLeaving = 2000

// measureWaiting measures how the cost of a waiting gang grows with ten times the gangs, and with ten times the nodes.
func (b *benchmark) measureWaiting(ctx context.Context) error {
	shortLine, err := b.measureLine(ctx, defaultNodes, b.Waiting/10)
	if err != nil {
		return err
	}
	shortLineOnFewNodes, err := b.measureLine(ctx, defaultNodes/10, b.Waiting/10)
	if err != nil {
		return err
	}
	longLine, err := b.measureLine(ctx, defaultNodes, b.Waiting)
	if err != nil {
		return err
	}
	b.result.addWithMaximum("cost per gang at ten times the gangs", longLine/shortLine, 2, "times")
	b.result.addWithMaximum("cost per gang at ten times the nodes", shortLine/shortLineOnFewNodes, 2, "times")
	return nil
}

// measureLine fills a pool, and lets gangs join its line. It returns the CPU that one gang needs to join the line
// and to leave it again. With the longest line, it also measures memory.
func (b *benchmark) measureLine(ctx context.Context, nodes, gangs int) (cpuMillisPerGang float64, err error) {
	err = b.withServices(ctx, b.startAsSubprocess, nodes, func(muster *pipeline) error {
		cancelSubject, err := muster.fillPool(ctx, nodes)
		if err != nil {
			return err
		}
		joining, err := muster.submitAtFullRate(ctx, gangs, events.Subject("", "", events.Unschedulable))
		if err != nil {
			return err
		}
		if gangs == b.Waiting {
			if err := b.measureMemory(ctx, muster); err != nil {
				return err
			}
		}
		leaving, err := muster.serveLine(ctx, cancelSubject, min(maxGangsLeaving, gangs))
		if err != nil {
			return err
		}
		cpuMillisPerGang = joining.cpuMillisPerGang() + leaving.cpuMillisPerGang()
		b.result.add(fmt.Sprintf("%d wait on %d nodes", gangs, nodes), cpuMillisPerGang, "ms of CPU per gang")
		return nil
	})
	return cpuMillisPerGang, err
}

// fillPool takes every node with gangs that never end. It returns the subject that cancels the first of those gangs.
func (p *pipeline) fillPool(ctx context.Context, nodes int) (cancelSubject string, err error) {
	runningSubject := events.Subject("", "", events.Running)
	firstRunning, err := p.js.Conn().SubscribeSync(runningSubject)
	if err != nil {
		return "", err
	}
	if err := firstRunning.AutoUnsubscribe(1); err != nil {
		return "", err
	}

	usualSubmission := p.submission
	defer func() { p.submission = usualSubmission }()
	p.submission = musterSubmission(defaultGangSize, "1000h")
	if _, err := p.submitAtFullRate(ctx, nodes/defaultGangSize, runningSubject); err != nil {
		return "", err
	}

	msg, err := firstRunning.NextMsg(wait.Limit)
	if err != nil {
		return "", err
	}
	tokens := strings.Split(msg.Subject, ".") // muster.events.<queue>.<gang>.<kind>
	queue, gangID := tokens[2], tokens[3]
	return events.CancelSubject(queue, gangID), nil
}

// serveLine cancels one running gang. The waiting gangs then run in its room one by one, and serveLine times the first few.
func (p *pipeline) serveLine(ctx context.Context, cancelSubject string, gangs int) (cost, error) {
	ends, err := p.js.Conn().SubscribeSync(p.endSubject)
	if err != nil {
		return cost{}, err
	}
	began := time.Now()
	cpuBefore := p.cpuTime()
	if _, err := p.js.Publish(ctx, cancelSubject, nil); err != nil {
		return cost{}, err
	}
	for range gangs {
		if _, err := ends.NextMsg(wait.Limit); err != nil {
			return cost{}, err
		}
	}
	return cost{gangs: gangs, wall: time.Since(began), cpu: p.cpuTime() - cpuBefore}, nil
}

// measureMemory asks a question first, so that the services' memory includes gateway's index.
func (b *benchmark) measureMemory(ctx context.Context, muster *pipeline) error {
	if err := wait.For(ctx, "an answer about the queues", muster.queryQueues); err != nil {
		return err
	}
	natsProcess, err := procfs.Self()
	if err != nil {
		return err
	}
	servicesStatus, servicesErr := muster.servicesProcess.NewStatus()
	natsStatus, natsErr := natsProcess.NewStatus()
	b.result.addWithMaximum("the services' peak resident memory", float64(servicesStatus.VmHWM>>20), 1024, "MiB")
	b.result.add("resident memory of NATS then", float64(natsStatus.VmRSS>>20), "MiB")
	return errors.Join(servicesErr, natsErr)
}

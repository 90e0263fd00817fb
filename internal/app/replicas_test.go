//go:build e2e

package app_test

import (
	"slices"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/app"
	"github.com/muster-scheduler/muster/internal/state/bus"
	"github.com/muster-scheduler/muster/internal/testkit"
)

// awaitCopies waits until each stream except one, and each of their durable consumers, is on that many servers.
func (p *pipeline) awaitCopies(copies int, but string) {
	p.Helper()
	has := func(cluster *jetstream.ClusterInfo) bool {
		return cluster != nil && cluster.Leader != "" && len(cluster.Replicas) == copies-1
	}
	durables := 0
	for _, name := range p.streamNames() {
		if name == but {
			continue
		}
		testkit.Until(p, name+" has its replicas", func() bool {
			stream, err := p.js.Stream(p.ctx(), name)
			if err != nil || !has(stream.CachedInfo().Cluster) {
				return false
			}
			consumers := p.durableConsumers(stream)
			durables += len(consumers)
			return !slices.ContainsFunc(consumers, func(c *jetstream.ConsumerInfo) bool { return !has(c.Cluster) })
		})
	}
	assert.Positive(p, durables)
}

func TestStreamsFollowReplicasOnThreeNodes(t *testing.T) {
	p := newPipeline(t, twoRacks+"replicas: 1\n")
	p.moveTo(testkit.ThreeServers(t))
	services := p.serve(app.Services()...)
	running, next := p.submit(short("running", 4, 4)), p.submit(short("next", 4, 4, quick))
	p.await(running, events.Running)
	p.awaitCopies(1, "")
	operators := p.stream(bus.DeadLetters).CachedInfo().Config
	operators.Replicas = 2
	_, err := p.js.UpdateStream(p.ctx(), operators)
	require.NoError(t, err)
	services.Close()

	p.config.Replicas = nil
	p.serve(app.Services()...)
	p.awaitCopies(3, bus.DeadLetters)
	assert.Equal(t, 2, p.stream(bus.DeadLetters).CachedInfo().Config.Replicas)
	p.cancel(running)
	p.await(next, events.Succeeded)
	p.check()
}

func TestReplicasDefaultToThreeOnThreeNodes(t *testing.T) {
	p := newPipeline(t, twoRacks)
	p.moveTo(testkit.ThreeServers(t))
	p.serve(app.Services()...)
	p.await(p.submit(short("g", 1, 1, quick)), events.Succeeded)
	p.awaitCopies(3, "")
}

func (p *pipeline) durableConsumers(stream jetstream.Stream) []*jetstream.ConsumerInfo {
	var durable []*jetstream.ConsumerInfo
	for consumer := range stream.ListConsumers(p.ctx()).Info() {
		if consumer.Config.Durable != "" {
			durable = append(durable, consumer)
		}
	}
	return durable
}

package app_test

import (
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
)

func (p *pipeline) verdictAs(submitter, id, file string) events.Verdict {
	p.Helper()
	e, err := p.client.Submit(p.ctx(), "q", events.Submission{ID: id, File: []byte(file), Submitter: submitter})
	require.NoError(p, err)
	require.Empty(p, e.Verdict.Errors)
	return *e.Verdict
}

func TestWhoIsTheSubmitter(t *testing.T) {
	p := start(t, twoRacks)
	submitterOf := func(v events.Verdict) string { return p.get(v.Gangs[0].ID).Submitter }
	assert.Empty(t, submitterOf(p.verdict(short("nobody", 1, 1))))
	assert.Equal(t, "ann", submitterOf(p.verdictAs("ann", "once", short("a", 1, 1))))
	assert.Equal(t, "Zoë", submitterOf(p.verdictAs("portal", "", short("b", 1, 1, "submitter: Zoë"))))
	annotated := armada(job{gang: "c", cardinality: 1, annotations: "muster.dev/submitter: cy"})
	assert.Equal(t, "cy", submitterOf(p.verdictAs("portal", "", annotated)))

	again := p.verdictAs("bob", "once", short("a", 1, 1))
	assert.True(t, again.Duplicate)
	assert.Equal(t, "ann", submitterOf(again))

	half := armada(job{gang: "pair", cardinality: 2})
	first, second := p.verdictAs("ann", "", half), p.verdictAs("bob", "", half)
	assert.Equal(t, first.Gangs, second.Gangs)
	p.await(first.Gangs[0].ID, events.Running)
	assert.Equal(t, "ann", submitterOf(second))
	p.check()
}

func TestABadSubmitterIsRejected(t *testing.T) {
	p := start(t, twoRacks)
	p.reject(short("a", 1, 1, `submitter: "\e[2J"`), "use printable UTF-8")
	tooLong := strings.Repeat("a", events.MaxSubmitterBytes+1)
	_, err := p.client.Submit(p.ctx(), "q", events.Submission{File: []byte(short("a", 1, 1)), Submitter: tooLong})
	require.ErrorContains(t, err, "the limit is 128")

	verdicts, err := p.nc.SubscribeSync(events.Subject("q", "", events.Rejected))
	require.NoError(t, err)
	bare := &nats.Msg{Subject: events.SubmitSubject("q"), Header: nats.Header{"Muster-Submitter": {tooLong}}, Data: []byte(short("a", 1, 1))}
	require.NoError(t, p.nc.PublishMsg(bare))
	verdict, err := verdicts.NextMsgWithContext(p.ctx())
	require.NoError(t, err)
	assert.Contains(t, string(verdict.Data), "the limit is 128")
}

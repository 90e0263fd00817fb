package workload_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/input/workload"
)

func TestStatus(t *testing.T) {
	noRoom := gang.Record{State: events.StateQueued, Reason: events.ReasonInsufficientResources, Message: "needs 2"}
	for _, c := range []struct {
		name   string
		key    workload.Key
		record gang.Record
		pods   []*corev1.Pod
		want   string
	}{
		{"a Job keeps its own", jobKey, noRoom, nil, ""},
		{"another scheduler's", volcanoKey, gang.Record{}, pods(pod("a", inVolcano, otherScheduler)), ""},
		{"in line", podGroupKey, noRoom, nil, `{"phase":"Pending","running":0,"succeeded":0,"failed":0}`},
		{"running", podGroupKey, gang.Record{State: events.StateRunning}, pods(pod("a", inPodGroup, running), pod("b", inPodGroup, succeeded), pod("c", inPodGroup, failed)),
			`{"phase":"Running","running":1,"succeeded":1,"failed":1}`},
		{"timed out", podGroupKey, gang.Record{State: events.StateFailed}, pods(pod("a", inPodGroup)), `{"phase":"Failed","running":0,"succeeded":0,"failed":0}`},
		{"long finished", podGroupKey, gang.Record{}, pods(pod("a", inPodGroup, succeeded)), `{"phase":"Finished","running":0,"succeeded":1,"failed":0}`},
		{"Volcano, in line", volcanoKey, noRoom, nil,
			`{"phase":"Inqueue","running":0,"succeeded":0,"failed":0,"conditions":[{"type":"Unschedulable","status":"True","reason":"InsufficientResources","message":"needs 2"}]}`},
		{"Volcano, with Pods missing", volcanoKey, gang.Record{State: events.StateWaiting}, nil,
			`{"phase":"Inqueue","running":0,"succeeded":0,"failed":0,"conditions":null}`},
		{"Volcano, placed", volcanoKey, gang.Record{State: events.StatePlaced}, nil, `{"phase":"Inqueue","running":0,"succeeded":0,"failed":0,"conditions":null}`},
		{"Volcano, failed", volcanoKey, gang.Record{State: events.StateFailed}, pods(pod("a", inVolcano, failed)),
			`{"phase":"Completed","running":0,"succeeded":0,"failed":1,"conditions":[{"type":"Scheduled","status":"True","reason":"Scheduled"}]}`},
		{"Volcano, with a fault", volcanoKey, gang.Record{}, pods(pod("a", inVolcano, annotation("muster.dev/segment", "1"))),
			`{"phase":"Inqueue","running":0,"succeeded":0,"failed":0,"conditions":[{"type":"Unschedulable","status":"True","reason":"Invalid",
			"message":"Pod ml/a: metadata.annotations[\"muster.dev/segment\"]: a segment needs a required or preferred topology label"}]}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newReader(t, "", object(t, c.key, "spec: {}"), c.pods...)
			w := r.Identify(c.key)
			statuses := r.Statuses(w, &c.record)
			if c.want == "" {
				assert.Empty(t, statuses)
				return
			}
			require.Len(t, statuses, 1)
			status := statuses[0]
			assert.JSONEq(t, `{"status":`+c.want+"}", string(status.Patch))
			assert.Equal(t, c.key == podGroupKey, len(status.Subresources) == 1)

			w.UID = "old"
			assert.Empty(t, r.Statuses(w, &c.record), "the object is its successor's")
			r = newReader(t, "", object(t, c.key, "status: "+c.want), c.pods...)
			assert.Empty(t, r.Statuses(r.Identify(c.key), &c.record), "the object says so already")
		})
	}
}

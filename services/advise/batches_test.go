package advise

import (
	"context"
	"net"
	"net/url"
	"os"
	"testing"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/events"
	"github.com/muster-scheduler/muster/internal/core/advice"
)

func TestBatchesStaySmallOnceOneWasTooLarge(t *testing.T) {
	var tried []string
	err := inBatches([]byte("abcdefghi"), 8, func(batch []byte) error {
		tried = append(tried, string(batch))
		if len(batch) > 2 {
			return &tooLargeError{}
		}
		return nil
	})
	require.NoError(t, err)
	assert.Equal(t, []string{"abcdefgh", "abcd", "ab", "cd", "ef", "gh", "i"}, tried)
}

func TestWhichFailuresASmallerQueryMayAvoid(t *testing.T) {
	for want, errs := range map[bool][]error{
		true: {
			&url.Error{Err: context.DeadlineExceeded},
			&promv1.Error{Type: promv1.ErrExec, Msg: "query processing would load too many samples into memory in query execution"},
			&promv1.Error{Type: promv1.ErrServer, Msg: "server error: 503", Detail: `{"errorType":"timeout"}`},
			&promv1.Error{Type: promv1.ErrServer, Msg: "server error: 500", Detail: "grpc: received message larger than max"},
		},
		false: {
			nil,
			&url.Error{Err: &net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}},
			&url.Error{Err: context.Canceled},
			&promv1.Error{Type: promv1.ErrServer, Msg: "server error: 503", Detail: "Service Unavailable"},
			&promv1.Error{Type: promv1.ErrClient, Msg: "client error: 429", Detail: "too many outstanding requests"},
			&promv1.Error{Type: promv1.ErrClient, Msg: "client error: 401", Detail: "session timed out"},
			&promv1.Error{Type: promv1.ErrBadData, Msg: "parse error"},
		},
	} {
		for _, err := range errs {
			assert.Equal(t, want, diagnoseSize(nil, err) != nil, "%#v", err)
		}
	}
}

func TestAdviceOnWhatWasNotReadStaysOpen(t *testing.T) {
	topic := func(namespace, resource string) advice.Topic {
		return advice.Topic{Owner: events.Owner{Namespace: namespace}, Resource: resource}
	}
	result := prometheusResult{isUpToDate: true, unread: map[string]unreadNamespace{"large": {}}}
	assert.False(t, result.couldShow(topic("large", advice.CPU)))
	assert.False(t, result.couldShow(topic("large", advice.GPU)))
	assert.True(t, result.couldShow(topic("small", advice.GPU)))
	result.gpuCause = &tooLargeError{}
	assert.False(t, result.couldShow(topic("small", advice.GPU)))
	assert.True(t, result.couldShow(topic("small", advice.CPU)))
}

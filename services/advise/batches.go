package advise

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"

	promv1 "github.com/prometheus/client_golang/api/prometheus/v1"
)

// maxNamesPerQuery bounds the objects that one query selects by name.
const maxNamesPerQuery = 500

// inBatches calls read for each batch of at most batchSize items. If a batch is too large, its items are read in batches
// of half the size. So are all later items, since finding a batch too large may cost a whole timeout.
func inBatches[T any](items []T, batchSize int, read func(batch []T) error) error {
	for len(items) > 0 {
		batch := items[:min(batchSize, len(items))]
		err := read(batch)
		switch {
		case err == nil:
			items = items[len(batch):]
		case tooLargeIn(err) != nil && len(batch) > 1:
			batchSize = (len(batch) + 1) / 2
		default:
			return err
		}
	}
	return nil
}

// tooLargeError says that a query failed in a way in which a smaller one might not. Users see it only once no smaller query is left.
// It leaves out the server's words, which may quote the series of another tenant.
type tooLargeError struct{ outcome, remedy string }

func (e *tooLargeError) Error() string {
	return fmt.Sprintf("even the smallest query %s; raise %s, or use a shorter window", e.outcome, e.remedy)
}

// tooLargeIn returns the tooLargeError that err wraps, or nil.
func tooLargeIn(err error) *tooLargeError {
	tooLarge, _ := errors.AsType[*tooLargeError](err)
	return tooLarge
}

var (
	// Servers give the same failure different statuses, and Thanos may give it as a warning. So the words decide.
	timeoutWords = regexp.MustCompile(`(?i)timeout|timed out|deadline exceeded`)
	limitWords   = regexp.MustCompile(`(?i)\blimit|exceed|too (many|large|long|big)|exhausted|larger than max|err-mimir-max-`)

	// Gateways answer with these statuses, and with pages of their own.
	timeoutStatuses = []int{http.StatusRequestTimeout, http.StatusGatewayTimeout}
	limitStatuses   = []int{http.StatusRequestEntityTooLarge, http.StatusRequestURITooLong}
)

// diagnoseSize returns nil unless the outcome of a query shows that the query was too large.
func diagnoseSize(warnings promv1.Warnings, err error) *tooLargeError {
	words, status := strings.Join(warnings, "\n"), statusOf(err)
	if answer, ok := errors.AsType[*promv1.Error](err); ok {
		words += answer.Error() + answer.Detail
	}
	switch {
	case status == http.StatusTooManyRequests || status == http.StatusUnauthorized || status == http.StatusForbidden:
		return nil
	case strings.Contains(words, "too many samples"):
		return &tooLargeError{outcome: "needs too many samples", remedy: "Prometheus's --query.max-samples"}
	case gotNoAnswerInTime(err) || slices.Contains(timeoutStatuses, status) || timeoutWords.MatchString(words):
		return &tooLargeError{outcome: "timed out", remedy: "the timeout of Prometheus, or of its gateway"}
	case slices.Contains(limitStatuses, status) || limitWords.MatchString(words):
		return &tooLargeError{outcome: "passed a limit of the server", remedy: "the limit that the server's log names"}
	default:
		return nil
	}
}

// gotNoAnswerInTime reports whether a server took a query and did not answer in time. A timeout on connecting is not that.
func gotNoAnswerInTime(err error) bool {
	if _, failedOnSocket := errors.AsType[*net.OpError](err); failedOnSocket {
		return false
	}
	netErr, ok := errors.AsType[net.Error](err)
	return ok && netErr.Timeout()
}

// statusOf returns the HTTP status of an error that is not in Prometheus's own form, or 0. The client has it only in its message.
func statusOf(err error) int {
	answer, ok := errors.AsType[*promv1.Error](err)
	if !ok {
		return 0
	}
	var side string
	var status int
	if _, err := fmt.Sscanf(answer.Msg, "%s error: %d", &side, &status); err != nil {
		return 0
	}
	return status
}

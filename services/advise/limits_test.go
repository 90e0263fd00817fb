//go:build e2e

package advise_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/deploy/testbed"
	"github.com/muster-scheduler/muster/internal/protocol/query"
)

// refusal answers a request in place of Prometheus, or passes it on in a form that Prometheus refuses.
type refusal func(w http.ResponseWriter, r *http.Request, prometheus http.Handler)

func answerWith(status int, body string) refusal {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func errorBody(errorType, message string) string {
	return fmt.Sprintf(`{"status": "error", "errorType": %q, "error": %q}`, errorType, message)
}

// timeOut has the real Prometheus time a query out. Its API for labels has no timeout, so a gateway's stands in there.
func timeOut(w http.ResponseWriter, r *http.Request, prometheus http.Handler) {
	if strings.Contains(r.URL.Path, "/label/") {
		w.WriteHeader(http.StatusGatewayTimeout)
		return
	}
	r.URL.RawQuery = "timeout=0.000000001"
	prometheus.ServeHTTP(w, r)
}

// behindProxy serves advice from a Prometheus behind a proxy, which refuses the requests whose parameters match.
func behindProxy(t *testing.T, prometheusURL string, matches func(url.Values) bool, refuse refusal) *installation {
	target, err := url.Parse(prometheusURL)
	require.NoError(t, err)
	prometheus := httputil.NewSingleHostReverseProxy(target)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		parameters, _ := url.ParseQuery(r.URL.RawQuery + "&" + string(body))
		if matches(parameters) {
			refuse(w, r, prometheus)
		} else {
			prometheus.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	s := newInstallation(t, tenants+"advise: {window: 1d, prometheus: {url: '"+proxy.URL+"'}}")
	s.serve("advise", "gateway")
	return s
}

var nameMatcher = regexp.MustCompile(`(?:pod|replicaset|job_name|UUID)=~"([^"]*)"`)

// isLarge matches a query that may select more than two objects, and a request for the labels of more than 13 hours.
func isLarge(parameters url.Values) bool {
	if promQL := parameters.Get("query"); promQL != "" {
		names := nameMatcher.FindStringSubmatch(promQL)
		return names == nil || strings.Count(names[1], "|") >= 2
	}
	start, _ := strconv.ParseFloat(parameters.Get("start"), 64)
	end, _ := strconv.ParseFloat(parameters.Get("end"), 64)
	return end-start > (13 * time.Hour).Seconds()
}

func mentions(text string) func(url.Values) bool {
	return func(parameters url.Values) bool { return strings.Contains(parameters.Get("query"), text) }
}

// addFiveOfEach adds five Deployments, five CronJobs and five idle GPUs, whose exporters name their nodes in different ways.
func (s *scrapes) addFiveOfEach() {
	for i, nodeLabels := range []string{
		`Hostname="node-0"`, `hostname="node-1"`, `node="node-2",hostname="exporter"`, `kubernetes_node="node-3",Hostname="exporter"`, `hostname="node-4"`,
	} {
		l := lifetime{from: day}
		run := containerRun{lifetime: l, cpuRequest: 4, miRequest: 128, cpu: constant(1), mi: constant(100)}
		run.namespace, run.pod, run.owner = "shop", fmt.Sprint("web-pod-", i), fmt.Sprint("ReplicaSet/web-set-", i)
		s.addRun(run)
		s.addOwner("kube_replicaset_owner", fmt.Sprintf(`namespace="shop",replicaset="web-set-%d"`, i), fmt.Sprint("Deployment/web-", i), l)
		run.namespace, run.pod, run.owner = "ml", fmt.Sprint("train-pod-", i), fmt.Sprint("Job/train-job-", i)
		s.addRun(run)
		s.addOwner("kube_job_owner", fmt.Sprintf(`namespace="ml",job_name="train-job-%d"`, i), fmt.Sprint("CronJob/train-", i), l)
		s.addSeries(fmt.Sprintf(`DCGM_FI_DEV_GPU_UTIL{UUID="GPU-%d",%s,namespace="ml",pod=%q}`, i, nodeLabels, run.pod), l, constant(0))
	}
}

func checkFiveOfEach(t *testing.T, a query.Advice) {
	var wantGPUs, gpus []string
	for i := range 5 {
		assert.Contains(t, describeItems(a), fmt.Sprintf("Deployment/web-%d main cpu oversized: requested 4 p95 1 peak 1 recommended 1", i))
		assert.Contains(t, describeItems(a), fmt.Sprintf("CronJob/train-%d main cpu oversized: requested 4 p95 1 peak 1 recommended 1", i))
		wantGPUs = append(wantGPUs, fmt.Sprintf("GPU-%[1]d node-%[1]d train-%[1]d", i))
	}
	for _, gpu := range a.IdleGPUs {
		gpus = append(gpus, gpu.GPU+" "+gpu.Node+" "+gpu.Workload)
	}
	assert.Len(t, a.Items, 20)
	assert.ElementsMatch(t, wantGPUs, gpus)
	assert.NotContains(t, a.Message, "left out")
}

func TestQueriesThatAreRefused(t *testing.T) {
	t.Parallel()
	data := &scrapes{now: time.Now()}
	data.addFiveOfEach()
	prometheus, _ := testbed.Prometheus(t, data.String())

	const thanosLimit = "rpc error: code = ResourceExhausted desc = exceeded series limit: limit 2 violated (got 5)"
	for name, refuse := range map[string]refusal{
		"nothing":                     func(w http.ResponseWriter, r *http.Request, next http.Handler) { next.ServeHTTP(w, r) },
		"Prometheus's timeout":        timeOut,
		"a gateway's timeout":         answerWith(http.StatusGatewayTimeout, "<html>"),
		"a gateway's limit on bodies": answerWith(http.StatusRequestEntityTooLarge, "<html>"),
		"Mimir's limit":               answerWith(http.StatusUnprocessableEntity, errorBody("execution", "(err-mimir-max-series-per-query)")),
		"Thanos's limit":              answerWith(http.StatusInternalServerError, errorBody("internal", thanosLimit)),
		"Thanos's partial response":   answerWith(http.StatusOK, partialBody(thanosLimit)),
	} {
		t.Run(name, func(t *testing.T) { checkFiveOfEach(t, behindProxy(t, prometheus, isLarge, refuse).ask("", "")) })
	}
	t.Run("a rate limit", func(t *testing.T) {
		var requests atomic.Int64
		isEveryOtherOnGPUs := func(parameters url.Values) bool {
			if !mentions("DCGM")(parameters) {
				return false
			}
			number := requests.Add(1)
			return number%2 == 1
		}
		checkFiveOfEach(t, behindProxy(t, prometheus, isEveryOtherOnGPUs, answerWith(http.StatusTooManyRequests, "too many outstanding requests")).ask("", ""))
	})
	t.Run("one Pod is too large", func(t *testing.T) {
		s := behindProxy(t, prometheus, mentions("web-pod-3"), timeOut)
		assert.Len(t, s.ask("", "").Items, 10)
		assert.Empty(t, s.ask("shop", "").Items)
		for queue, isTold := range map[string]bool{"": true, "shop": true, "ml": false} {
			assert.Equal(t, isTold, strings.Contains(s.ask(queue, "").Message, "namespace shop is left out, since even the smallest query timed out"), queue)
		}
	})
	t.Run("one GPU is too large", func(t *testing.T) {
		a := behindProxy(t, prometheus, mentions("GPU-3"), timeOut).ask("", "")
		assert.Len(t, a.Items, 20)
		assert.Contains(t, a.Message, "idle GPUs are left out")
	})
	t.Run("every Pod is too large", func(t *testing.T) {
		_, err := behindProxy(t, prometheus, mentions("-pod-"), timeOut).tryAsk("ml", query.AdviceRequest{})
		require.ErrorContains(t, err, "even the smallest query timed out")
	})
}

// partialBody is a successful answer that has a warning in place of its data.
func partialBody(warning string) string {
	return fmt.Sprintf(`{"status": "success", "data": null, "warnings": [%q]}`, warning)
}

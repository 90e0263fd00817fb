package slurm_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// fakeSlurmrestd has one node, n1, which it grants to every job at once.
type fakeSlurmrestd struct {
	url string
	// hangs makes each later read wait until its client gives up. hung counts those reads.
	hangs atomic.Bool
	hung  atomic.Int32

	mu   sync.Mutex
	jobs []api.Job
}

func newFakeSlurmrestd(t *testing.T) *fakeSlurmrestd {
	f := new(fakeSlurmrestd)
	mux := http.NewServeMux()
	for route, answer := range map[string]func(*http.Request) any{
		"GET /slurm/v0.0.45/ping/":       func(*http.Request) any { return struct{}{} },
		"GET /slurm/v0.0.45/nodes/":      func(*http.Request) any { return map[string][]api.Node{"nodes": {{Name: "n1"}}} },
		"GET /slurm/v0.0.45/jobs/":       func(*http.Request) any { return map[string][]api.Job{"jobs": f.jobs} },
		"GET /slurm/v0.0.45/jobs/state/": func(*http.Request) any { return struct{}{} }, // so every job is read in each poll
		"GET /slurm/v0.0.45/job/{id}":    func(r *http.Request) any { return map[string][]*api.Job{"jobs": {f.job(r)}} },
		"POST /slurm/v0.0.45/job/submit": f.submit,
		"DELETE /slurm/v0.0.45/job/{id}": f.end,
	} {
		mux.HandleFunc(route, func(w http.ResponseWriter, r *http.Request) {
			if f.hangs.Load() && r.Method == http.MethodGet {
				f.hung.Add(1)
				<-r.Context().Done()
				return
			}
			f.mu.Lock()
			defer f.mu.Unlock()
			body, err := json.Marshal(answer(r))
			assert.NoError(t, err)
			_, _ = w.Write(body) // the client may have gone
		})
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	f.url = server.URL
	return f
}

func (f *fakeSlurmrestd) job(r *http.Request) *api.Job {
	id, _ := strconv.Atoi(r.PathValue("id"))
	return &f.jobs[id-1]
}

func (f *fakeSlurmrestd) submit(r *http.Request) any {
	var body struct{ Job api.Request }
	if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
		return err.Error()
	}
	job := api.Job{ID: int64(len(f.jobs) + 1), Name: body.Job.Name, State: api.State{"RUNNING"}}
	job.Resources.Nodes.Allocation = []api.AllocatedNode{{Name: "n1"}}
	f.jobs = append(f.jobs, job)
	return map[string]int64{"job_id": job.ID}
}

func (f *fakeSlurmrestd) end(r *http.Request) any {
	f.job(r).State = api.State{"COMPLETED"}
	return struct{}{}
}

// running counts the jobs that have not been ended.
func (f *fakeSlurmrestd) running() int {
	f.mu.Lock()
	defer f.mu.Unlock()
	return len(slices.DeleteFunc(slices.Clone(f.jobs), func(j api.Job) bool { return !j.State.Has("RUNNING") }))
}

package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

type (
	submitRequest struct {
		Job api.Request `json:"job"`
	}
	submitResponse struct {
		ID int64 `json:"job_id"`
	}
	updateRequest struct {
		ExcludedNodes []string `json:"excluded_nodes"`
	}
	jobsResponse struct {
		Jobs []api.Job `json:"jobs"`
	}
)

// Submit submits a job, and is not idempotent. After an error that is not [api.Answered], the job may exist.
// Slurm judges the job by the rights of the token's user, even if the job is to be another's.
func (c *Client) Submit(ctx context.Context, job api.Request) (int64, error) {
	own, err := c.credential()
	if err != nil {
		return 0, err
	}
	return c.submit(ctx, own, job)
}

// SubmitAs is [Client.Submit] with only the rights of a user, given by name or number.
// Slurm lets the tokens of root and SlurmUser act as another user. Any other token is an
// ordinary user's already, and submits as itself.
func (c *Client) SubmitAs(ctx context.Context, user string, job api.Request) (int64, error) {
	own, err := c.credential()
	if err != nil {
		return 0, err
	}
	id, err := c.submit(ctx, credential{user: user, token: own.token}, job)
	if api.Unauthenticated(err) && own.user != "root" {
		return c.submit(ctx, own, job)
	}
	return id, err
}

func (c *Client) submit(ctx context.Context, as credential, job api.Request) (int64, error) {
	var response submitResponse
	err := c.callAs(ctx, as, http.MethodPost, "job/submit", submitRequest{job}, &response)
	// Slurm takes some jobs that it also complains of, and leaves them pending.
	if response.ID != 0 {
		return response.ID, nil
	}
	return 0, cmp.Or(err, errors.New("slurmrestd gave neither a job id nor an error"))
}

// Exclude replaces a pending job's excluded nodes.
func (c *Client) Exclude(ctx context.Context, id int64, nodes []string) error {
	if len(nodes) == 0 {
		nodes = []string{""} // an empty list would mean no change
	}
	return c.call(ctx, http.MethodPost, fmt.Sprint("job/", id), updateRequest{nodes}, new(struct{}))
}

// Cancel ends a job. A running job keeps its nodes until it exits, or KillWait has passed.
func (c *Client) Cancel(ctx context.Context, id int64) error {
	return c.call(ctx, http.MethodDelete, fmt.Sprint("job/", id), nil, new(struct{}))
}

// Signal sends a signal, such as SIGUSR1, to a job's script and all its steps.
func (c *Client) Signal(ctx context.Context, id int64, signal string) error {
	return c.call(ctx, http.MethodDelete, fmt.Sprint("job/", id, "?flags=FULL_JOB&signal=", signal), nil, new(struct{}))
}

// Job returns a job's details. The error is [api.Gone] if Slurm has forgotten the job.
func (c *Client) Job(ctx context.Context, id int64) (api.Job, error) {
	var response jobsResponse
	if err := c.call(ctx, http.MethodGet, fmt.Sprint("job/", id), nil, &response); err != nil {
		return api.Job{}, err
	}
	if len(response.Jobs) == 0 {
		return api.Job{}, fmt.Errorf("slurmrestd gave neither job %d nor an error", id)
	}
	return response.Jobs[0], nil
}

// Jobs returns the details of every user's jobs, at about 18 KB each.
func (c *Client) Jobs(ctx context.Context) ([]api.Job, error) {
	var response jobsResponse
	err := c.call(ctx, http.MethodGet, "jobs/", nil, &response)
	return response.Jobs, err
}

// States returns the state of every user's jobs, by id. It costs a two-hundredth of [Client.Jobs].
func (c *Client) States(ctx context.Context) (map[int64]api.State, error) {
	// The OpenAPI documents give this call the response of jobs/, but the server does not.
	var response struct {
		Jobs []struct {
			ID    json.RawMessage `json:"job_id"`
			State api.State       `json:"state"`
		} `json:"jobs"`
	}
	err := c.call(ctx, http.MethodGet, "jobs/state/", nil, &response)
	states := make(map[int64]api.State, len(response.Jobs))
	for _, job := range response.Jobs {
		// The tasks of a job array have ids such as "4_[1-5]", and are never Muster's.
		if id, err := strconv.ParseInt(strings.Trim(string(job.ID), `"`), 10, 64); err == nil {
			states[id] = job.State
		}
	}
	return states, err
}

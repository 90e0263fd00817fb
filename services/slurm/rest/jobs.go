package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Number is a number that may be unset.
type Number struct {
	Set    bool  `json:"set"`
	Number int64 `json:"number"`
}

// Positive is unset for 0.
func Positive(n int64) Number { return Number{Set: n > 0, Number: n} }

// Time is zero if the number is, or is unset.
func (n Number) Time() time.Time {
	if !n.Set || n.Number == 0 {
		return time.Time{}
	}
	return time.Unix(n.Number, 0).UTC()
}

// Request describes a batch job.
type Request struct {
	Name          string   `json:"name"`
	Script        string   `json:"script"`
	Environment   []string `json:"environment"`
	WorkingDir    string   `json:"current_working_directory"`
	Output        string   `json:"standard_output"`
	Requeue       bool     `json:"requeue"`
	Hold          bool     `json:"hold,omitempty"`
	MinNodes      int      `json:"minimum_nodes"`
	MaxNodes      int      `json:"maximum_nodes"`
	TasksPerNode  int      `json:"tasks_per_node"`
	CPUsPerTask   int64    `json:"cpus_per_task"`
	MemoryPerNode Number   `json:"memory_per_node"`
	TRESPerNode   string   `json:"tres_per_node,omitempty"`
	TimeLimit     Number   `json:"time_limit,omitzero"`
	Segment       Number   `json:"segment_size,omitzero"`
	Priority      Number   `json:"priority,omitzero"`
	User          string   `json:"user_id,omitempty"`
	Group         string   `json:"group_id,omitempty"`
	Account       string   `json:"account,omitempty"`
	Partition     string   `json:"partition,omitempty"`
	QoS           string   `json:"qos,omitempty"`
	Reservation   string   `json:"reservation,omitempty"`
	Comment       string   `json:"comment,omitempty"`
	Constraints   string   `json:"constraints,omitempty"`
	Prefer        string   `json:"prefer,omitempty"`
	WCKey         string   `json:"wckey,omitempty"`
	Shared        []string `json:"shared,omitempty"`
	ExcludedNodes []string `json:"excluded_nodes,omitempty"`
	RequiredNodes []string `json:"required_nodes,omitempty"`
}

// State is a base state, and any flags.
type State []string

// Has reports whether any of the words is in the state.
func (s State) Has(words ...string) bool {
	return slices.ContainsFunc(s, func(word string) bool { return slices.Contains(words, word) })
}

func (s State) String() string { return strings.Join(s, "+") }

// Job is a job's details.
type Job struct {
	ID          int64  `json:"job_id"`
	Name        string `json:"name"`
	State       State  `json:"job_state"`
	Reason      string `json:"state_reason"`
	Description string `json:"state_description"`
	// Start is the expected one while the job is pending.
	Start Number `json:"start_time"`
	// Preempted is set during a preemption's grace time, while the job is still RUNNING.
	Preempted  Number `json:"preempt_time"`
	FailedNode string `json:"failed_node"`
	Restarts   int    `json:"restart_cnt"`
	Resources  struct {
		Nodes struct {
			Allocation []struct {
				Name string `json:"name"`
			} `json:"allocation"`
		} `json:"nodes"`
	} `json:"job_resources"`
}

// Nodes are those that the job has been granted.
func (j *Job) Nodes() (names []string) {
	for _, node := range j.Resources.Nodes.Allocation {
		names = append(names, node.Name)
	}
	return names
}

type (
	submitRequest struct {
		Job Request `json:"job"`
	}
	submitResponse struct {
		ID int64 `json:"job_id"`
	}
	updateRequest struct {
		ExcludedNodes []string `json:"excluded_nodes"`
	}
	jobsResponse struct {
		Jobs []Job `json:"jobs"`
	}
)

// Submit is not idempotent. After an error that is not [Answered], the job may exist.
// Slurm judges the job by the rights of the token's user, even if the job is to be another's.
func (c *Client) Submit(ctx context.Context, job Request) (int64, error) {
	own, err := c.credential()
	if err != nil {
		return 0, err
	}
	return c.submit(ctx, own, job)
}

// SubmitAs is [Client.Submit] with only the rights of a user, given by name or number.
// Slurm lets the tokens of root and SlurmUser act as another user. Any other token is an
// ordinary user's already, and submits as itself.
func (c *Client) SubmitAs(ctx context.Context, user string, job Request) (int64, error) {
	own, err := c.credential()
	if err != nil {
		return 0, err
	}
	id, err := c.submit(ctx, credential{user, own.token}, job)
	if unauthenticated(err) && own.user != "root" {
		return c.submit(ctx, own, job)
	}
	return id, err
}

func (c *Client) submit(ctx context.Context, as credential, job Request) (int64, error) {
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

// Cancel ends a job. One that is running keeps its nodes until it exits, or KillWait has passed.
func (c *Client) Cancel(ctx context.Context, id int64) error {
	return c.call(ctx, http.MethodDelete, fmt.Sprint("job/", id), nil, new(struct{}))
}

// Signal sends a signal, such as SIGUSR1, to a job's script and all its steps.
func (c *Client) Signal(ctx context.Context, id int64, signal string) error {
	return c.call(ctx, http.MethodDelete, fmt.Sprint("job/", id, "?flags=FULL_JOB&signal=", signal), nil, new(struct{}))
}

// Job returns an error that is [Gone] if Slurm has forgotten it.
func (c *Client) Job(ctx context.Context, id int64) (Job, error) {
	var response jobsResponse
	if err := c.call(ctx, http.MethodGet, fmt.Sprint("job/", id), nil, &response); err != nil {
		return Job{}, err
	} else if len(response.Jobs) == 0 {
		return Job{}, fmt.Errorf("slurmrestd gave neither job %d nor an error", id)
	}
	return response.Jobs[0], nil
}

// Jobs are everybody's, at about 18 KB each.
func (c *Client) Jobs(ctx context.Context) ([]Job, error) {
	var response jobsResponse
	err := c.call(ctx, http.MethodGet, "jobs/", nil, &response)
	return response.Jobs, err
}

// States are those of everybody's jobs, and cost a two-hundredth of [Client.Jobs].
func (c *Client) States(ctx context.Context) (map[int64]State, error) {
	// The OpenAPI documents give this call the response of jobs/, but the server does not.
	var response struct {
		Jobs []struct {
			ID    json.RawMessage `json:"job_id"`
			State State           `json:"state"`
		} `json:"jobs"`
	}
	err := c.call(ctx, http.MethodGet, "jobs/state/", nil, &response)
	states := make(map[int64]State, len(response.Jobs))
	for _, job := range response.Jobs {
		if id, err := strconv.ParseInt(strings.Trim(string(job.ID), `"`), 10, 64); err == nil { // an array's tasks have other ids
			states[id] = job.State
		}
	}
	return states, err
}

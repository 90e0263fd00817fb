package plan

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/internal/core/gang"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/services/slurm/api"
)

func gangAsking(placeholder model.Placeholder) *gang.Record {
	return &gang.Record{
		ID:      "01ARZ3NDEKTSV4RRFFQ69G5FAV",
		Spec:    model.Spec{Queue: "ml", Name: "train", Placeholder: &placeholder},
		Roles:   []model.Role{{Count: 1}, {Count: 2}},
		Attempt: 2,
	}
}

// An owner finds the jobs of an earlier release by their names.
func TestJobNamesNeverChange(t *testing.T) {
	p := New(Settings{Installation: "test", Pool: "hpc"}, nil)
	name := p.jobName(gangAsking(model.Placeholder{CPUs: 2, MemoryMiB: 1024, Partition: "low"}))
	assert.Equal(t, "muster-2163dd98-ml-01ARZ3NDEKTSV4RRFFQ69G5FAV-2-31255f34fe50b267", name)
}

func TestAllThatAGangAsksForCarriesOver(t *testing.T) {
	p := New(Settings{}, nil)
	r := gangAsking(model.Placeholder{
		CPUs:          2,
		MemoryMiB:     1024,
		GPUs:          4,
		GPUType:       "h100",
		Minutes:       90,
		Segment:       3,
		Priority:      new(int64(0)),
		User:          "1",
		Group:         "2",
		Account:       "physics",
		Partition:     "low",
		QoS:           "fast",
		Reservation:   "course",
		Comment:       "hello",
		Constraints:   "a&b",
		Prefer:        "c",
		WCKey:         "key",
		WorkingDir:    "/var",
		Exclusive:     "none",
		ExcludedNodes: "n[1-2]",
		RequiredNodes: "n3",
	})
	assert.Equal(t, api.Request{
		Name:          p.jobName(r),
		Script:        script,
		Environment:   []string{"PATH=/usr/local/bin:/usr/bin:/bin"},
		WorkingDir:    "/var",
		Output:        "/dev/null",
		MinNodes:      3,
		MaxNodes:      3,
		TasksPerNode:  1,
		CPUsPerTask:   2,
		MemoryPerNode: api.Positive(1024),
		TRESPerNode:   "gres/gpu:h100:4",
		TimeLimit:     api.Positive(90),
		Segment:       api.Positive(3),
		Priority:      api.Number{Set: true},
		User:          "1",
		Group:         "2",
		Account:       "physics",
		Partition:     "low",
		QoS:           "fast",
		Reservation:   "course",
		Comment:       "hello",
		Constraints:   "a&b",
		Prefer:        "c",
		WCKey:         "key",
		Shared:        []string{"none"},
		ExcludedNodes: []string{"n[1-2]", "n9"},
		RequiredNodes: []string{"n3"},
	}, p.placeholder(r, []string{"n9"}))
}

func TestDefaultsAndSlurmsOwnSpellings(t *testing.T) {
	request := New(Settings{}, nil).placeholder(gangAsking(model.Placeholder{GPUs: 1, Exclusive: "ok"}), nil)
	assert.Equal(t, "/tmp", request.WorkingDir)
	assert.Equal(t, "ml/train", request.Comment)
	assert.Equal(t, "gres/gpu:1", request.TRESPerNode)
	assert.Equal(t, []string{"oversubscribe"}, request.Shared)
}

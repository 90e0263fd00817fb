package yamldoc

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/muster-scheduler/muster/events"
)

func TestPeekAgreesWithParse(t *testing.T) {
	for text, want := range map[string]string{
		"queue: a\njobs: []":                         "a",
		"jobs: []\r\nqueue: 'a'\r\n\r\n":             "a",
		"jobs: []\nqueue: a # why":                   "a",
		"\ufeffqueue: 7\n":                           "7",
		"queue:\n  a\njobs: []":                      "a",
		"Queue: a":                                   "a",
		"  queue: a\n  jobs: []":                     "a",
		"{jobs: [], queue: a}":                       "a",
		"x: &q a\nqueue: *q":                         "a",
		"x: &x {queue: a}\n<<: *x":                   "a",
		"jobs: []\n---\nqueue: a\njobs: []":          "a",
		"queue: a.b\n---\nqueue: c":                  "c",
		`{"jobs": [{"queue": "b"}], "QUEUE": "a"}`:   "a",
		"text: \"\nqueue: b\n  \"\nqueue: a":         "a",
		`{"jobs": [{"queue": "b"}]}`:                 "",
		"text: \"\nqueue: b\n  \"":                   "",
		"text: \"\nqueue: b # \"":                    "",
		"env: {\nqueue: b\n  }":                      "",
		"jobs:\n- queue: b\n":                        "",
		"onPreemption: requeue\ntext: |\n  queue: b": "",
	} {
		assert.Equal(t, want, ParseFile([]byte(text)).TopLevelField("queue", events.ValidName), text)
		assert.Equal(t, want, PeekTopLevelField([]byte(text), "queue", events.ValidName), text)
	}
}

// Parsing allocates for each value, so the number of allocations shows whether the jobs were parsed.
func TestPeekDoesNotParseTheRest(t *testing.T) {
	const jobCount = 5000
	jobs := "jobs:\n" + strings.Repeat("- onPreemption: requeue\n", jobCount)
	for name, text := range map[string]string{
		"first":  "queue: a\n" + jobs,
		"last":   jobs + "queue: a\n",
		"absent": jobs,
		"JSON":   `{"jobs": [` + strings.Repeat(`{"a": "b"},`, jobCount) + `{}], "queue": "a"}`,
	} {
		data := []byte(text)
		allocations := testing.AllocsPerRun(1, func() { PeekTopLevelField(data, "queue", events.ValidName) })
		assert.Less(t, allocations, float64(jobCount/10), name)
	}
}

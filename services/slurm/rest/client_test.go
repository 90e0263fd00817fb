package rest_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/muster-scheduler/muster/services/slurm/api"
	"github.com/muster-scheduler/muster/services/slurm/rest"
)

// clientAnswered returns the client of a server that has only v0.0.43, and gives the same answer to every call but a ping.
func clientAnswered(t *testing.T, status int, body string) *rest.Client {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, "secret", r.Header.Get("X-SLURM-USER-TOKEN"))
		switch {
		case !strings.HasPrefix(r.URL.Path, "/slurm/v0.0.43/"):
			http.NotFound(w, r)
		case strings.HasSuffix(r.URL.Path, "/ping/"):
			_, _ = io.WriteString(w, "{}")
		default:
			w.WriteHeader(status)
			_, _ = io.WriteString(w, body)
		}
	}))
	t.Cleanup(server.Close)
	token := filepath.Join(t.TempDir(), "token")
	require.NoError(t, os.WriteFile(token, []byte("SLURM_JWT=secret\n"), 0o600))
	return rest.New(server.URL+"/", "root", token)
}

func TestErrorsGoByTheirNumber(t *testing.T) {
	for name, test := range map[string]struct {
		status                  int
		body                    string
		answered, refused, gone bool
	}{
		"no such partition":     {500, `{"errors": [{"error_number": 2000}]}`, true, true, false},
		"a full job table":      {500, `{"errors": [{"error_number": 2007}]}`, true, false, false},
		"the same, to 25.11":    {500, `{"errors": [{"error_number": 11}]}`, true, false, false},
		"job_submit.lua":        {500, `{"errors": [{"error_number": 0}, {"error_number": -1}]}`, true, true, false},
		"a plugin's own number": {500, `{"errors": [{"error_number": 42}]}`, true, true, false},
		"an unknown number":     {500, `{"errors": [{"error_number": 12345}]}`, true, true, false},
		"a reset connection":    {500, `{"errors": [{"error_number": 104}]}`, false, false, false},
		"a socket's timeout":    {500, `{"errors": [{"error_number": 5004}]}`, false, false, false},
		"no slurmdbd":           {502, `{"errors": [{"error_number": 7000}]}`, false, false, false},
		"a forgotten job":       {404, `{"jobs": [], "errors": [{"error_number": 2017}]}`, true, true, true},
		"no slurmctld":          {500, `{"jobs": [], "errors": [{"error_number": 1800}]}`, false, false, false},
		"a bad token":           {511, `{"jobs": [], "errors": [{"error_number": 1007}]}`, false, false, false},
		"a proxy's page":        {502, `<html>`, false, false, false},
		"an empty list":         {200, `{"jobs": []}`, false, false, false},
	} {
		_, err := clientAnswered(t, test.status, test.body).Job(t.Context(), 1)
		require.Error(t, err, name)
		assert.Equal(t, []bool{test.answered, test.refused, test.gone}, []bool{api.Answered(err), api.Refused(err), api.Gone(err)}, name)
	}
}

func TestAJobThatIsTakenWithAComplaintIsTaken(t *testing.T) {
	id, err := clientAnswered(t, 500, `{"job_id": 7, "errors": [{"error_number": 2068}]}`).Submit(t.Context(), api.Request{})
	require.NoError(t, err)
	assert.EqualValues(t, 7, id)
}

func TestAPluginsWordsArePassedOn(t *testing.T) {
	const body = `{"job_submit_user_msg": "name an account", "errors": [{"error_number": -1, "error": "Unspecified error"}]}`
	_, err := clientAnswered(t, 500, body).Submit(t.Context(), api.Request{})
	require.EqualError(t, err, "Unspecified error (Slurm error -1); name an account")
}

func TestStatesPassOverArrayTasks(t *testing.T) {
	states, err := clientAnswered(t, 200, `{"jobs": [{"job_id": "3", "state": ["RUNNING"]}, {"job_id": "4_[1-5]", "state": ["PENDING"]}]}`).States(t.Context())
	require.NoError(t, err)
	assert.Equal(t, map[int64]api.State{3: {"RUNNING"}}, states)
}

package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

type errorResponse struct {
	Errors []api.Error `json:"errors"`
}

// responseError returns the error that a response reports, or nil.
func responseError(status int, body []byte) error {
	var response struct {
		errorResponse
		PluginMessage string `json:"job_submit_user_msg"`
	}
	decodeErr := json.Unmarshal(body, &response)
	if decodeErr == nil && len(response.Errors) > 0 {
		e := mostSpecific(response.Errors)
		e.Status = status
		e.PluginMessage = fmt.Sprintf("%.500s", strings.TrimSpace(response.PluginMessage))
		return e
	}
	if status != http.StatusOK {
		return &api.Error{Status: status, Summary: fmt.Sprintf("%.200s", strings.TrimSpace(string(body)))}
	}
	return nil
}

// mostSpecific picks one of a response's errors. The first may say only that something failed.
func mostSpecific(all []api.Error) *api.Error {
	if i := slices.IndexFunc(all, func(e api.Error) bool { return e.Number > 0 }); i >= 0 {
		return &all[i]
	}
	if i := slices.IndexFunc(all, func(e api.Error) bool { return e.Number != 0 }); i >= 0 {
		return &all[i]
	}
	return &all[0]
}

package slurmrest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// The numbers in slurm_errno.h that Muster acts on.
const (
	invalidJob  = 2017
	invalidNode = 2018 // also for a node that is both required and excluded
	noSuchNodes = 2014
)

// passing are slurmctld's verdicts that the same request may not meet later: the job
// table, its disk or a submit limit is full, it is in standby, or nodes or a partition are out of use.
var passing = []int{2007, 2015, 2016, 2019, 2020, 2027, 2050, 2068, 2070}

// Error is slurmrestd's answer to a call that failed.
type Error struct {
	status      int
	Number      int    `json:"error_number"`
	Summary     string `json:"error"`
	Description string `json:"description"`
}

type errorResponse struct {
	Errors []Error `json:"errors"`
}

func failure(status int, body []byte) error {
	var response errorResponse
	if json.Unmarshal(body, &response) == nil && len(response.Errors) > 0 {
		// The first may only say that something failed.
		e := &response.Errors[max(0, slices.IndexFunc(response.Errors, func(e Error) bool { return e.Number > 0 }))]
		e.status = status
		return e
	} else if status != http.StatusOK {
		return &Error{status: status, Summary: fmt.Sprintf("%.200s", strings.TrimSpace(string(body)))}
	}
	return nil
}

func (e *Error) Error() string {
	switch {
	case e.status == http.StatusUnauthorized || e.status == http.StatusNetworkAuthenticationRequired:
		return "Slurm refuses the token; put a valid one in tokenFile"
	case e.Number == 0:
		return fmt.Sprintf("slurmrestd answered %d: %s", e.status, cmp.Or(e.Summary, e.Description))
	}
	return fmt.Sprintf("%s (Slurm error %d)", strings.Trim(e.Summary+": "+e.Description, ": "), e.Number)
}

func number(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Number
	}
	return 0
}

func unknownPath(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.status == http.StatusNotFound && !Answered(err)
}

// Gone reports whether Slurm no longer knows the job. No other error means that.
func Gone(err error) bool { return number(err) == invalidJob }

// Answered reports whether Slurm has judged the call, so that it has certainly had
// no effect. The HTTP status cannot tell: a verdict and an outage are both 500.
func Answered(err error) bool {
	// These are slurmctld's, its job submit plugins', and those of slurmrestd's parser.
	n := number(err)
	return n/1000 == 2 || n/1000 == 8 || n/100 == 92
}

// Refused reports whether the same call would always fail.
func Refused(err error) bool { return Answered(err) && !slices.Contains(passing, number(err)) }

// AboutNodes reports whether a job was refused in a way that its excluded nodes may account for.
func AboutNodes(err error) bool { return number(err) == noSuchNodes || number(err) == invalidNode }

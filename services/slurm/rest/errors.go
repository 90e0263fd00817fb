package rest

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
	unspecified  = -1 // what job_submit.lua refuses with, unless it picks a number
	tryAgain     = 11 // EAGAIN, for a full job table up to Slurm 25.11
	invalidUser  = 2010
	invalidGroup = 2113
	invalidJob   = 2017
	invalidNode  = 2018 // also for a node that is both required and excluded
	noSuchNodes  = 2014
)

// passing are slurmctld's verdicts that the same request may not meet later: the job
// table, its disk or a submit limit is full, it is in standby, or nodes or a partition are out of use.
var passing = []int{tryAgain, 2007, 2015, 2016, 2019, 2020, 2027, 2050, 2068, 2070}

// connectionErrors are Linux's numbers for a connection to slurmctld that broke, or could not be made:
// EINTR, EIO, EBADF, ENOMEM, ENFILE, EMFILE, EPIPE, and EADDRINUSE to EINPROGRESS.
var connectionErrors = []int{4, 5, 9, 12, 23, 24, 32, 98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115}

// hints explain the errors whose own words say little.
var hints = map[int]string{
	unspecified: "a job submit plugin, such as job_submit.lua, refuses in this way",
	tryAgain:    "Slurm says this when its job table is full",
}

// Error is slurmrestd's answer to a call that failed.
type Error struct {
	status      int
	Number      int    `json:"error_number"`
	Summary     string `json:"error"`
	Description string `json:"description"`
	// advice is what a job submit plugin has to say to the user.
	advice string
}

type errorResponse struct {
	Errors []Error `json:"errors"`
}

func failure(code int, body []byte) error {
	var response struct {
		errorResponse
		Advice string `json:"job_submit_user_msg"`
	}
	if json.Unmarshal(body, &response) == nil && len(response.Errors) > 0 {
		// The first may only say that something failed.
		i := slices.IndexFunc(response.Errors, func(e Error) bool { return e.Number > 0 })
		if i < 0 {
			i = slices.IndexFunc(response.Errors, func(e Error) bool { return e.Number != 0 })
		}
		e := &response.Errors[max(0, i)]
		e.status, e.advice = code, fmt.Sprintf("%.500s", strings.TrimSpace(response.Advice))
		return e
	} else if code != http.StatusOK {
		return &Error{status: code, Summary: fmt.Sprintf("%.200s", strings.TrimSpace(string(body)))}
	}
	return nil
}

func (e *Error) Error() string {
	switch {
	case unauthenticated(e):
		return "Slurm refuses the token; put a valid one in tokenFile"
	case e.Number == 0:
		return fmt.Sprintf("slurmrestd answered %d: %s", e.status, cmp.Or(e.Summary, e.Description))
	}
	text := fmt.Sprintf("%s (Slurm error %d)", strings.Trim(e.Summary+": "+e.Description, ": "), e.Number)
	if more := cmp.Or(e.advice, hints[e.Number]); more != "" {
		text += "; " + more
	}
	return text
}

func number(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Number
	}
	return 0
}

func status(err error) int {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.status
	}
	return 0
}

func unauthenticated(err error) bool {
	return status(err) == http.StatusUnauthorized || status(err) == http.StatusNetworkAuthenticationRequired
}

// unknownPath leaves out slurmctld's own verdicts, such as that a job is not found.
func unknownPath(err error) bool { return status(err) == http.StatusNotFound && number(err)/1000 != 2 }

// Gone reports whether Slurm no longer knows the job. No other error means that.
func Gone(err error) bool { return number(err) == invalidJob }

// Answered reports whether Slurm has judged the call. The HTTP status cannot tell: a verdict and an
// outage are both 500. A job submit plugin may refuse with any number, so it is the outages that are listed.
func Answered(err error) bool {
	n := number(err)
	if n == 0 || unauthenticated(err) || unknownPath(err) || slices.Contains(connectionErrors, n) {
		return false
	}
	// These thousands are for the protocol, sockets, authentication and slurmdbd.
	return !slices.Contains([]int{1, 5, 6, 7}, n/1000)
}

// Unexplained reports whether a failure has no number of its own. Slurm may then have taken a job all the same.
func Unexplained(err error) bool { return number(err) == unspecified }

// AboutOwner reports whether a job was refused for a user or a group that is not the submitter's own.
func AboutOwner(err error) bool { return number(err) == invalidUser || number(err) == invalidGroup }

// Refused reports whether the same call would always fail.
func Refused(err error) bool { return Answered(err) && !slices.Contains(passing, number(err)) }

// AboutNodes reports whether a job was refused in a way that its excluded nodes may account for.
func AboutNodes(err error) bool { return number(err) == noSuchNodes || number(err) == invalidNode }

package api

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// The numbers in slurm_errno.h that Muster acts on.
const (
	unspecified  = -1 // job_submit.lua refuses with this, unless it picks a number
	tryAgain     = 11 // EAGAIN, which means a full job table up to Slurm 25.11
	invalidUser  = 2010
	invalidGroup = 2113
	invalidJob   = 2017
	invalidNode  = 2018 // also for a node that is both required and excluded
	noSuchNodes  = 2014
)

// The HTTP statuses that mean something without an error number.
const (
	statusUnauthorized           = 401
	statusNotFound               = 404
	statusAuthenticationRequired = 511
)

// Slurm numbers its errors by subsystem: slurmctld's, for example, are 2000 to 2999.
const (
	subsystemSize      = 1000
	slurmctldSubsystem = 2
)

// outageSubsystems are the protocol, sockets, authentication and slurmdbd.
var outageSubsystems = []int{1, 5, 6, 7}

// temporaryErrors are slurmctld's answers that the same request may not get later: the job table,
// slurmctld's disk or a submit limit is full, slurmctld is in standby, or nodes or a partition are out of use.
var temporaryErrors = []int{tryAgain, 2007, 2015, 2016, 2019, 2020, 2027, 2050, 2068, 2070}

// connectionErrors are Linux's numbers for a connection to slurmctld that broke, or could not be made:
// EINTR, EIO, EBADF, ENOMEM, ENFILE, EMFILE, EPIPE, and EADDRINUSE to EINPROGRESS.
var connectionErrors = []int{
	4, 5, 9, 12, 23, 24, 32,
	98, 99, 100, 101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 111, 112, 113, 114, 115,
}

// explanations are added to the errors whose own words say little.
var explanations = map[int]string{
	unspecified: "a job submit plugin, such as job_submit.lua, refuses in this way",
	tryAgain:    "Slurm says this when its job table is full",
}

// Error is slurmrestd's answer to a call that failed.
type Error struct {
	Number      int    `json:"error_number"`
	Summary     string `json:"error"`
	Description string `json:"description"`
	// Status is the HTTP status of the response.
	Status int `json:"-"`
	// PluginMessage is what a job submit plugin has to say to the user.
	PluginMessage string `json:"-"`
}

func (e *Error) Error() string {
	switch {
	case Unauthenticated(e):
		return "Slurm refuses the token; put a valid one in tokenFile"
	case e.Number == 0:
		return fmt.Sprintf("slurmrestd answered %d: %s", e.Status, cmp.Or(e.Summary, e.Description))
	}
	text := fmt.Sprintf("%s (Slurm error %d)", strings.Trim(e.Summary+": "+e.Description, ": "), e.Number)
	if more := cmp.Or(e.PluginMessage, explanations[e.Number]); more != "" {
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
		return e.Status
	}
	return 0
}

// Unauthenticated reports whether Slurm refused the token.
func Unauthenticated(err error) bool {
	return status(err) == statusUnauthorized || status(err) == statusAuthenticationRequired
}

// UnknownPath reports whether slurmrestd does not serve the URL. That is not so for slurmctld's
// own answers with the same status, such as that a job is not found.
func UnknownPath(err error) bool {
	return status(err) == statusNotFound && number(err)/subsystemSize != slurmctldSubsystem
}

// Gone reports whether Slurm no longer knows the job. No other error means that.
func Gone(err error) bool { return number(err) == invalidJob }

// Answered reports whether an error is Slurm's answer to the call, and not an outage. The HTTP status cannot tell,
// since both come as 500. A job submit plugin may refuse with any number, so it is the outages that are listed.
func Answered(err error) bool {
	n := number(err)
	if n == 0 || Unauthenticated(err) || UnknownPath(err) {
		return false
	}
	return !slices.Contains(connectionErrors, n) && !slices.Contains(outageSubsystems, n/subsystemSize)
}

// Refused reports whether the same call would always fail.
func Refused(err error) bool { return Answered(err) && !slices.Contains(temporaryErrors, number(err)) }

// Unexplained reports whether a failure has no number of its own. Slurm may then have taken a job all the same.
func Unexplained(err error) bool { return number(err) == unspecified }

// AboutOwner reports whether a job was refused for a user or a group that is not the submitter's own.
func AboutOwner(err error) bool { return number(err) == invalidUser || number(err) == invalidGroup }

// AboutNodes reports whether a job was refused in a way that its excluded nodes may account for.
func AboutNodes(err error) bool { return number(err) == noSuchNodes || number(err) == invalidNode }

package events

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"
)

// SubmissionType is the CloudEvents type of a submission.
const SubmissionType = "dev.muster.submission"

// MaxFileSize is the size of the largest job file, in bytes.
const MaxFileSize = 16 << 20

// Submission is a job file to submit to a queue, with package client.
type Submission struct {
	// Source and ID make it safe to submit the file again. Within 7 days, a queue
	// runs a submission with the same source and id only once.
	Source, ID string
	// File is the content of the job file.
	File []byte
	// Traceparent is a W3C trace context, which the verdict and the gangs' events repeat.
	Traceparent string
	// Submitter says whose the gangs are, unless the file does. It is optional, and nothing vouches for it.
	// See [CheckSubmitter].
	Submitter string
}

// MaxSubmitterBytes is the length of the longest name of a submitter.
const MaxSubmitterBytes = 128

// CheckSubmitter says why a text cannot name a submitter, or returns nil. The empty text names nobody, and is allowed.
func CheckSubmitter(name string) error {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	switch {
	case len(name) > MaxSubmitterBytes:
		return fmt.Errorf("the submitter is %d bytes long, and the limit is %d", len(name), MaxSubmitterBytes)
	case !utf8.ValidString(name) || strings.ContainsFunc(name, unprintable) || name != strings.TrimSpace(name):
		return fmt.Errorf("the submitter %q is not valid; use printable UTF-8, with no space at either end", name)
	default:
		return nil
	}
}

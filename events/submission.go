package events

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
}

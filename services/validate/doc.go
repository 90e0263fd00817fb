// Package validate turns a submission into checked pieces of gangs, or into a
// rejection that names each fault. Any replica may handle any submission.
//
// It consumes muster.submit.<queue>, and reads the parts of uploads.
// It emits the rejected verdict, or work for the assemble service.
// It writes the decision for a rejection, and pieces that are too large for a message.
//
// It also trims the three streams that clients publish to, so that one queue cannot fill them.
package validate

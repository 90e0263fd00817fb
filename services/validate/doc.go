// Package validate turns a submission into checked pieces of gangs, or into a
// rejection that names each fault. Any replica takes any submission.
//
// Consumes muster.submit.<queue>, and reads the parts of an upload.
// Emits the rejected verdict, or work for assemble.
// Writes a rejection's decision, and pieces too large for a message.
// Keeps each queue to its part of the streams that clients publish to.
package validate

// Package wire is the part of the protocol that package client and the services
// share, and that users' programs do not need: the encoding of a submission, uploads
// of large job files, and the questions by which a tenant reads its queue's events.
//
// Submissions are stored as they were sent, so every encoding that a release has
// accepted must stay readable. Of Muster's packages, wire imports only events.
package wire

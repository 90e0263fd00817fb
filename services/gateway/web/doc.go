// Package web serves the HTTP API and the page.
//
// The server is a NATS client like any other, and does not import the gateway service. It asks the
// gateway the questions of package query, submits and cancels with package client, and reads the events
// stream. It keeps no state, so any replica takes any request, cursor or Last-Event-ID.
//
// The OpenAPI document is made from the routes and their types. The Go name of a type in a reply is the
// name of its schema, so renaming such a type changes the document.
package web

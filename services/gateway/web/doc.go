// Package web serves the HTTP API and the page.
//
// It is a NATS client and keeps no state: it puts package query's questions to the
// gateway, submits and cancels with package client, and reads the events stream. So
// any replica takes any request, cursor or Last-Event-ID. The OpenAPI document is
// made from the routes and their types.
package web

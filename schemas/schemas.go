// Package schemas holds the JSON Schemas of Muster's events and an AsyncAPI
// document of its subjects, generated from the types in package events.
package schemas

//go:generate go run ./generate

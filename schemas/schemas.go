// Package schemas holds the JSON Schemas of Muster's events and an AsyncAPI
// document of its subjects, generated from the types in package events.
package schemas

import "embed"

//go:generate go run ./generate

// Files are the documents in this folder.
//
//go:embed *.json
var Files embed.FS

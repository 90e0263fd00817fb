// Package page holds the read-only web page: plain HTML, CSS and ES modules, served as they are.
// docs/page.md describes it.
package page

import "embed"

// Files is the page, with index.html at its root.
//
//go:embed index.html icon.svg *.js lib styles views
var Files embed.FS

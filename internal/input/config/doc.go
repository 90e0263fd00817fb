// Package config reads and checks an installation's configuration file.
//
// If [Load] or [Parse] returns no error, the [Config] has passed every check and has its defaults filled in.
// An unknown field is an error. Each fault names its line and path, and no check quotes a URL, which may hold a password.
//
// Each section of the file has one Go file here, with the section's types, defaults and checks.
package config

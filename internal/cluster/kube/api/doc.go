// Package api makes Muster's calls to the Kubernetes API server. It keeps no objects.
//
// A Get method returns nil, and no error, for an object that does not exist. A Delete method
// succeeds if the object is already gone. The client does not limit its own rate: callers that
// make many calls share them out through [Client.Writes] and [Client.LogReads].
package api

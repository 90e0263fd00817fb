// Package cache keeps a copy of the cluster's objects in informers, and indexes them.
//
// The copy may lag behind the API server, and each resource lags by a different amount. The objects
// are shared, and must not be changed. They have no managed fields, and a Pod has only the fields
// that bear on scheduling and on its status; see trimPod. Nothing may be read until [Cache.Ping] has succeeded.
package cache

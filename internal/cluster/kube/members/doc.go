// Package members runs a gang's members as Pods. It has one type for each part of a member's life:
//
//   - [Starter] prepares members, and then binds their Pods. Its [Creator] first creates the Pods of a submitted gang.
//   - [Observer] reports what has become of members.
//   - [Stopper] deletes members' Pods, in a way that their controllers do not count as failures.
//   - [Cleaner] removes what is left of members that have ended, and gives up members on silent nodes.
//   - [Recoverer] finds members that run although the store, having gone back to an older copy, has no record of them.
//
// Every method may be repeated, and may run in several processes at once. A Pod is bound and deleted by its UID,
// so another Pod of the same name is never touched. The cache may lag, so a running Pod is read from the API server
// before it is stopped, and a Pod is called missing only if the API server lacks it or the cache saw it go.
package members

// Package preempt tells gangs to give their room back. Any replica takes any request.
// It chooses no victims: the engine in internal/core/placement does, or a client.
// To a client's it adds the other gangs of a composite that may be disrupted only as a whole.
//
// Consumes the victims that the service place sends, and muster.preempt.<queue>.<gang id>.
//
// Emits preempting. That one event reaches the owner of every cluster that the
// gang is on, and the gang stays in stopping until all its members are gone.
//
// Writes gang records.
package preempt

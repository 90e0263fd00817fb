// Package preempt takes room back from gangs. Any replica takes any request.
//
// Consumes place's victims, and muster.preempt.<queue>.<gang id>.
// Emits preempting. That one event reaches the binder of every cluster that the
// gang is on, and the gang stays in stopping until all its members are gone.
// Writes gang records.
package preempt

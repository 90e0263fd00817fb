// Package foreign finds, in a manifest or a job file, the settings of other schedulers that are about gangs,
// topology or shares of a GPU, and says what to use with Muster instead.
//
// The schedulers are in one table, in schedulers.go. A key under a scheduler's own domain need not be listed,
// since its subject is told from its words. Whether Muster honours a setting where it stands is for the caller to say.
package foreign

// Package model has the plain data that the rest of Muster shares: what a gang asks for
// (its spec, roles, needs and templates) and what a pool offers (its nodes, their
// occupants, and disruption budgets). It has no I/O and decides nothing.
package model

// Package architecture has only tests. They state the rules that the whole tree keeps:
// which packages may import which, what is pure, and how conditions are written.
package architecture

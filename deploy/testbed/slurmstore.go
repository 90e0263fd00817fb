//go:build e2e

package testbed

import "github.com/muster-scheduler/muster/internal/testkit"

// Restored is the same installation on a new NATS server, with a backup in it and no service.
func (m *Muster) Restored(backup string) *Muster {
	m.t.Helper()
	restored := *m
	restored.url = testkit.Server(m.t, m.t.TempDir(), -1).ClientURL()
	restored.Command("restore", backup).Run(m.t)
	return &restored
}

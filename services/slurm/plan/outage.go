package plan

import (
	"errors"

	"github.com/muster-scheduler/muster/services/slurm/api"
)

// setOutage stops all calls until the next poll. An outage is a call that Slurm did not
// answer, or any failure of a read, since Slurm has no cause to refuse a read.
func (p *Planner) setOutage(err error) {
	p.outage = err
	p.wantsPass = true // the gangs in line must be told
}

func (p *Planner) unavailable() bool { return p.outage != nil }

// outageForTenants describes the outage without Slurm's address or the token's path.
func (p *Planner) outageForTenants() string {
	// A read fails with no number of its own while slurmctld is down, and that error's words are about submissions.
	if e, ok := errors.AsType[*api.Error](p.outage); ok && !api.Unexplained(e) {
		return e.Error()
	}
	return "Slurm cannot be reached; the log of Muster's slurm service says why"
}

// logOutage logs once when an outage begins, and once when it is over.
func (p *Planner) logOutage() []Action {
	if p.unavailable() == p.outageLogged {
		return nil
	}
	p.outageLogged = p.unavailable()
	if !p.unavailable() {
		return []Action{Log{Level: LevelInfo, Message: "Slurm answers again", Attrs: []any{"pool", p.settings.Pool}}}
	}
	return []Action{Log{
		Level:   LevelWarn,
		Message: "Slurm does not answer; gangs wait or run on",
		Attrs:   []any{"pool", p.settings.Pool, "error", p.outage},
	}}
}

package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/muster-scheduler/muster/loadtest/history"
	"github.com/muster-scheduler/muster/loadtest/wait"
)

// saveTime is the longest that slurmctld is taken to need between reading its jobs and writing them to its state file.
const saveTime = 500 * time.Millisecond

// Slurm is a real Slurm, which deploy/testbed/slurm-up.sh runs on loopback. It needs root.
type Slurm struct {
	// Hold the mutex to kill and restart slurmctld.
	sync.Mutex
	// URL is that of slurmrestd, and TokenFile holds root's token for it.
	URL, TokenFile string

	// dir is under /tmp, which is all that Slurm's chroot shares. runDir gets a copy of its logs.
	dir, runDir string
	// chroot is the script that runs a command where Slurm is installed.
	chroot   string
	takeDown func() error
	crashes  []history.SlurmCrash
}

// StartSlurm starts a cluster with the nodes n1, n2 and so on, each with that many CPUs. The caller must close it.
func StartSlurm(ctx context.Context, runDir string, nodes, cpus int) (*Slurm, error) {
	chroot, err := checkoutPath(ctx, "deploy/testbed/with-slurm-24.sh")
	if err != nil {
		return nil, err
	}
	firstPort, err := freePortRange(11 + nodes)
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("/tmp", "slurm")
	if err != nil {
		return nil, err
	}
	slurm := &Slurm{URL: "http://" + loopbackAddr(firstPort+1), TokenFile: filepath.Join(dir, "token"), dir: dir, runDir: runDir, chroot: chroot}
	slurm.takeDown, err = runAtExit(chroot, "slurm-up.sh", "down", dir)
	if err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	if err := slurm.start(ctx, nodes, cpus, firstPort); err != nil {
		_ = slurm.Close() // There may be nothing to take down.
		return nil, err
	}
	return slurm, nil
}

func (s *Slurm) start(ctx context.Context, nodes, cpus, firstPort int) error {
	up := s.command(ctx, "slurm-up.sh", s.dir, strconv.Itoa(nodes), strconv.Itoa(firstPort))
	// KillWait is what Muster assumes by default. Slurm soon forgets ended jobs, since each makes a list of all jobs slower.
	up.Env = append(up.Env, fmt.Sprint("NODE_CPUS=", cpus), "KILL_WAIT=30", "MIN_JOB_AGE=45", "SLURMD_TIMEOUT=300")
	if _, err := output(up); err != nil {
		return err
	}
	token, err := output(s.command(ctx, "scontrol", "token", "username=root", "lifespan=infinite"))
	if err != nil {
		return err
	}
	return os.WriteFile(s.TokenFile, []byte(strings.TrimPrefix(token, "SLURM_JWT=")), 0o600)
}

// Close stops the cluster, and moves its logs to the run's folder.
func (s *Slurm) Close() error {
	if err := s.takeDown(); err != nil {
		return err
	}
	copyErr := os.CopyFS(filepath.Join(s.runDir, logsDir, "slurm"), os.DirFS(filepath.Join(s.dir, "log")))
	return errors.Join(copyErr, os.RemoveAll(s.dir))
}

func (s *Slurm) command(ctx context.Context, args ...string) *exec.Cmd {
	return withEnv(exec.CommandContext(ctx, s.chroot, args...), "SLURM_CONF="+filepath.Join(s.dir, "slurm.conf"))
}

// Kill sends slurmctld SIGKILL, and returns once it has exited.
func (s *Slurm) Kill(ctx context.Context) error {
	if _, err := output(s.command(ctx, "slurm-up.sh", "kill", s.dir, "slurmctld")); err != nil {
		return err
	}
	state, err := os.Stat(filepath.Join(s.dir, "state", "job_state"))
	if err != nil {
		return err
	}
	s.crashes = append(s.crashes, history.SlurmCrash{UnsavedFrom: state.ModTime().Add(-saveTime), At: time.Now()})
	return nil
}

// Restart starts slurmctld again, and returns once it answers.
func (s *Slurm) Restart(ctx context.Context) error {
	if _, err := output(s.command(ctx, "slurm-up.sh", "start", s.dir, "slurmctld")); err != nil {
		return err
	}
	return wait.For(ctx, "slurmctld", func(ctx context.Context) error {
		_, err := s.Jobs(ctx)
		return err
	})
}

// ResumeDrainedNodes does until ctx ends what an operator would after a crash of slurmctld. That may
// grant a job a node on which the job's forgotten script still runs, and it then drains the node.
func (s *Slurm) ResumeDrainedNodes(ctx context.Context) {
	const resume = `nodes=$(sinfo --noheader --list-reasons --format=%N | paste -sd,); [ -z "$nodes" ] || scontrol update nodename="$nodes" state=resume`
	for ctx.Err() == nil {
		_ = s.command(ctx, "sh", "-c", resume).Run() // This fails while slurmctld is down.
		wait.Sleep(ctx, 5*time.Second)
	}
}

// Jobs returns the jobs that wait for nodes or hold them.
func (s *Slurm) Jobs(ctx context.Context) ([]history.Object, error) {
	queue, err := output(s.command(ctx, "squeue", "--noheader", "--format=%A %j"))
	return history.ReadSlurmJobs(queue), err
}

// Allocations returns every grant that slurmctld has made.
func (s *Slurm) Allocations() ([]history.Allocation, error) {
	s.Lock()
	defer s.Unlock()
	log, err := os.ReadFile(filepath.Join(s.dir, "log", "slurmctld.timed.log"))
	if err != nil {
		return nil, err
	}
	return history.ReadAllocations(string(log), s.crashes)
}

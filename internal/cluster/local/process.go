package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
)

// processFormat is the version of process.json. A shim does not run a file with a higher version.
const processFormat = 1

// process is the content of process.json.
type process struct {
	Format int      `json:"format"`
	Node   string   `json:"node"`
	Args   []string `json:"args"`
	// Env is added to what the member inherits from the host.
	Env       []string      `json:"env"`
	Dir       string        `json:"dir,omitempty"`
	Grace     time.Duration `json:"grace"`
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	Subject   subject       `json:"subject"`
	// GPUs is how many GPUs the member asks for, and NodeGPUs how many its node has.
	GPUs     int `json:"gpus,omitempty"`
	NodeGPUs int `json:"nodeGPUs,omitempty"`
}

// newProcess describes the member's first container as a host process. NodeGPUs is left for the caller to set.
func newProcess(m cluster.Member) (process, error) {
	container := &m.Template.Spec.Containers[0]
	env, err := containerEnv(m, container)
	if err != nil {
		return process{}, err
	}
	var args []string
	for _, arg := range slices.Concat(container.Command, container.Args) {
		args = append(args, env.expand(arg))
	}
	role := m.Role()
	gpus := countGPUs(role.Needs.Requests)
	switch {
	case env.overLimit():
		return process{}, fmt.Errorf("its $(VAR) references expand to more than the limit of %d MiB", maxExpandedBytes>>20)
	case gpus > maxGPUs:
		return process{}, fmt.Errorf("it asks for %d GPUs, and a local member may have %d at most", gpus, maxGPUs)
	case len(args) == 0:
		return process{}, errors.New("it has no command, and a local cluster does not use the image; give it one")
	}
	return process{
		Format:    processFormat,
		Node:      m.Node,
		Args:      args,
		Env:       env.list(),
		Dir:       container.WorkingDir,
		Grace:     gracePeriod(&m.Template.Spec),
		TimeLimit: m.TimeLimit,
		GPUs:      gpus,
		Subject: subject{
			Gang:      m.Record.Name,
			Namespace: role.Namespace,
			Role:      role.Name,
			CPU:       role.Needs.Requests[string(corev1.ResourceCPU)],
			Memory:    role.Needs.Requests[string(corev1.ResourceMemory)],
		},
	}, nil
}

func gracePeriod(pod *corev1.PodSpec) time.Duration {
	if pod.TerminationGracePeriodSeconds == nil {
		return corev1.DefaultTerminationGracePeriodSeconds * time.Second
	}
	return time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second
}

// command finds the program as a container would: on the member's own PATH, and from its own working folder.
func (p process) command() (*exec.Cmd, error) {
	if p.Dir != "" {
		if _, err := os.Stat(p.Dir); err != nil {
			return nil, fmt.Errorf("its workingDir is not on this host: %w", err)
		}
	}
	cmd := &exec.Cmd{Args: p.Args, Env: append(inheritedEnv(), p.Env...), Dir: p.Dir}
	program := p.Args[0]
	for _, candidate := range programCandidates(program, cmd.Environ()) {
		if !filepath.IsAbs(candidate) {
			candidate = filepath.Join(p.Dir, candidate)
		}
		absolute, err := filepath.Abs(candidate)
		if err != nil {
			return nil, err
		}
		if executable, err := exec.LookPath(absolute); err == nil {
			cmd.Path = executable
			return cmd, nil
		}
	}
	return nil, fmt.Errorf("the program %q is not found or not executable; a local cluster runs the host's programs, not the image's", program)
}

// programCandidates lists the paths at which a program may be, given the PATH in env. A name with a slash is a path already.
func programCandidates(program string, env []string) []string {
	if strings.Contains(program, "/") {
		return []string{program}
	}
	var candidates []string
	for _, variable := range env {
		if path, isPath := strings.CutPrefix(variable, "PATH="); isPath {
			for _, dir := range filepath.SplitList(path) {
				candidates = append(candidates, filepath.Join(dir, program))
			}
		}
	}
	return candidates
}

package local

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
	"github.com/muster-scheduler/muster/internal/state/bus"
)

// process is the content of process.json.
type process struct {
	Format    int           `json:"format"`
	Node      string        `json:"node"`
	Args      []string      `json:"args"`
	Env       []string      `json:"env"`
	Dir       string        `json:"dir,omitempty"`
	Grace     time.Duration `json:"grace"`
	TimeLimit time.Duration `json:"timeLimit,omitempty"`
	Subject   subject       `json:"subject"`
	// GPUs is how many it asks for, of the NodeGPUs that its node has.
	GPUs     int `json:"gpus,omitempty"`
	NodeGPUs int `json:"nodeGPUs,omitempty"`
}

// processOf describes the member's first container as a host process.
func processOf(m cluster.Member) (process, error) {
	pod := &m.Template.Spec
	c, role := &pod.Containers[0], m.Role()
	p := process{
		Format: bus.Format, Node: m.Node, Dir: c.WorkingDir, TimeLimit: m.TimeLimit, GPUs: countGPUs(role.Needs.Requests),
		Grace: corev1.DefaultTerminationGracePeriodSeconds * time.Second,
		Subject: subject{
			Gang: m.Record.Name, Namespace: role.Namespace, Role: role.Name,
			CPU: role.Needs.Requests[string(corev1.ResourceCPU)], Memory: role.Needs.Requests[string(corev1.ResourceMemory)],
		},
	}
	if pod.TerminationGracePeriodSeconds != nil {
		p.Grace = time.Duration(*pod.TerminationGracePeriodSeconds) * time.Second
	}
	if len(c.EnvFrom) > 0 {
		return p, errors.New("envFrom needs Kubernetes; on a local cluster, give each variable a value")
	}

	vars := expander{values: map[string]string{visibleDevices: devicesPlaceholder}, budget: maxExpansion}
	for _, v := range m.Env(m.Record.Leader) {
		vars.values[v.Name] = v.Value
	}
	for _, v := range c.Env {
		if v.Name == visibleDevices { // a member that chose for itself could take another's
			continue
		}
		value := vars.expand(v.Value)
		if v.ValueFrom != nil {
			var ok bool
			value, ok = field(m, v.ValueFrom.FieldRef)
			if !ok {
				return p, fmt.Errorf("the source of the variable %s needs Kubernetes; on a local cluster, give it a value", v.Name)
			}
		}
		vars.values[v.Name] = value
	}
	for name, value := range vars.values {
		if name != visibleDevices {
			p.Env = append(p.Env, name+"="+value)
		}
	}
	slices.Sort(p.Env)
	for _, arg := range slices.Concat(c.Command, c.Args) {
		p.Args = append(p.Args, vars.expand(arg))
	}
	switch {
	case vars.budget < 0:
		return p, fmt.Errorf("its $(VAR) references expand to more than the limit of %d MiB", maxExpansion>>20)
	case p.GPUs > maxGPUs:
		return p, fmt.Errorf("it asks for %d GPUs, and a local member may have %d at most", p.GPUs, maxGPUs)
	case len(p.Args) == 0:
		return p, errors.New("it has no command, and a local cluster does not use the image; give it one")
	}
	return p, nil
}

// Variables that each repeat the one before would otherwise grow without bound.
const maxExpansion = 1 << 20

type expander struct {
	values map[string]string
	budget int
}

var reference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand follows Kubernetes: $(NAME) is replaced if NAME is set and left alone
// if not, and $$ is one $.
func (e *expander) expand(text string) string {
	return reference.ReplaceAllStringFunc(text, func(match string) string {
		if match == "$$" {
			return "$"
		}
		value, set := e.values[match[2:len(match)-1]]
		e.budget -= len(value)
		if !set || e.budget < 0 {
			return match
		}
		return value
	})
}

var subscript = regexp.MustCompile(`^(.*)\['(.*)'\]$`)

// field gives what Kubernetes' downward API would.
func field(m cluster.Member, ref *corev1.ObjectFieldSelector) (string, bool) {
	if ref == nil {
		return "", false
	}
	path, key := ref.FieldPath, ""
	if match := subscript.FindStringSubmatch(path); match != nil {
		path, key = match[1], match[2]
	}
	switch path {
	case "metadata.name":
		return "armada-" + m.JobID() + "-0", true
	case "metadata.uid":
		return m.JobID(), true
	case "metadata.namespace":
		return m.Template.Namespace, true
	case "metadata.labels":
		if key == "armada_job_id" {
			return m.JobID(), true
		}
		return strings.ReplaceAll(m.Template.Labels[key], model.JobIDPlaceholder, m.JobID()), true
	case "metadata.annotations":
		return strings.ReplaceAll(m.Template.Annotations[key], model.JobIDPlaceholder, m.JobID()), true
	case "spec.nodeName":
		return m.Node, true
	case "status.podIP", "status.hostIP":
		return loopback, true
	}
	return "", false
}

// hostEnv is what members inherit: all but the means to reach Muster or NATS.
func hostEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(v string) bool {
		return strings.HasPrefix(v, "NATS_") || strings.HasPrefix(v, "MUSTER_") || strings.HasPrefix(v, "ARMADA_")
	})
}

// command finds the program as a container would: on the member's own PATH,
// from its own working folder.
func (p process) command() (*exec.Cmd, error) {
	cmd := &exec.Cmd{Args: p.Args, Env: append(hostEnv(), p.Env...), Dir: p.Dir}
	if p.Dir != "" {
		if _, err := os.Stat(p.Dir); err != nil {
			return nil, fmt.Errorf("its workingDir is not on this host: %w", err)
		}
	}
	candidates := []string{p.Args[0]}
	if !strings.Contains(p.Args[0], "/") {
		candidates = nil
		for _, v := range cmd.Environ() {
			if path, ok := strings.CutPrefix(v, "PATH="); ok {
				for _, dir := range filepath.SplitList(path) {
					candidates = append(candidates, filepath.Join(dir, p.Args[0]))
				}
			}
		}
	}
	for _, path := range candidates {
		if !filepath.IsAbs(path) {
			path = filepath.Join(p.Dir, path)
		}
		path, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		cmd.Path, err = exec.LookPath(path)
		if err == nil {
			return cmd, nil
		}
	}
	return nil, fmt.Errorf("the program %q is not found or not executable; a local cluster runs the host's programs, not the image's", p.Args[0])
}

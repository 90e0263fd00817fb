package local

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/muster-scheduler/muster/internal/cluster"
	"github.com/muster-scheduler/muster/internal/core/model"
)

// maxExpandedBytes bounds the text that all of a member's $(VAR) references may produce.
// Without it, variables that each repeat the one before twice would grow without bound.
const maxExpandedBytes = 1 << 20

// inheritedEnv is the part of the host's environment that shims and members get. It leaves out the means to reach Muster or NATS.
func inheritedEnv() []string {
	return slices.DeleteFunc(os.Environ(), func(variable string) bool {
		return strings.HasPrefix(variable, "NATS_") || strings.HasPrefix(variable, "MUSTER_") || strings.HasPrefix(variable, "ARMADA_")
	})
}

// environment holds a member's own variables, and expands references to them.
type environment struct {
	values map[string]string
	// expandedBytes is the total length of the values that have been referred to.
	expandedBytes int
}

// containerEnv returns Muster's variables for the member, and then the container's, each of which may refer to earlier ones.
func containerEnv(m cluster.Member, container *corev1.Container) (*environment, error) {
	if len(container.EnvFrom) > 0 {
		return nil, errors.New("envFrom needs Kubernetes; on a local cluster, give each variable a value")
	}
	env := &environment{values: map[string]string{visibleDevicesVar: devicesPlaceholder}}
	for _, variable := range m.Env(m.Record.Leader) {
		env.values[variable.Name] = variable.Value
	}
	for _, variable := range container.Env {
		if variable.Name == visibleDevicesVar {
			continue // a member that chose its own devices could take another member's
		}
		value := env.expand(variable.Value)
		if variable.ValueFrom != nil {
			var supported bool
			value, supported = downwardAPIValue(m, variable.ValueFrom.FieldRef)
			if !supported {
				return nil, fmt.Errorf("the source of the variable %s needs Kubernetes; on a local cluster, give it a value", variable.Name)
			}
		}
		env.values[variable.Name] = value
	}
	return env, nil
}

// list returns the variables as NAME=value, sorted. CUDA_VISIBLE_DEVICES is left for the shim to add.
func (e *environment) list() []string {
	var list []string
	for name, value := range e.values {
		if name != visibleDevicesVar {
			list = append(list, name+"="+value)
		}
	}
	slices.Sort(list)
	return list
}

// variableReference matches $$ and $(NAME).
var variableReference = regexp.MustCompile(`\$\$|\$\([^)]*\)`)

// expand follows Kubernetes: $(NAME) is replaced if NAME is set and is left alone if not, and $$ becomes $.
// Once the environment is over its limit, no more references are replaced.
func (e *environment) expand(text string) string {
	return variableReference.ReplaceAllStringFunc(text, func(reference string) string {
		if reference == "$$" {
			return "$"
		}
		name := reference[len("$(") : len(reference)-len(")")]
		value, isSet := e.values[name]
		e.expandedBytes += len(value)
		if !isSet || e.overLimit() {
			return reference
		}
		return value
	})
}

func (e *environment) overLimit() bool { return e.expandedBytes > maxExpandedBytes }

// subscriptedPath matches a field path such as metadata.labels['key'].
var subscriptedPath = regexp.MustCompile(`^(.*)\['(.*)'\]$`)

// downwardAPIValue returns what Kubernetes' downward API would give for a field of the member's Pod.
func downwardAPIValue(m cluster.Member, field *corev1.ObjectFieldSelector) (value string, supported bool) {
	if field == nil {
		return "", false
	}
	path, key := field.FieldPath, ""
	if match := subscriptedPath.FindStringSubmatch(path); match != nil {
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
	default:
		return "", false
	}
}

package advice

import (
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/muster-scheduler/muster/events"
)

// shellSafeName matches every name that an object of a patchable kind can have, and nothing that is special to a shell.
var shellSafeName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

// requests are the quantities to set. An empty quantity is left as it is.
type requests struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

type containerPatch struct {
	Name      string `json:"name"`
	Resources struct {
		Requests requests `json:"requests"`
		Limits   struct {
			CPU    *struct{} `json:"cpu"` // always null, which removes the limit
			Memory string    `json:"memory,omitempty"`
		} `json:"limits"`
	} `json:"resources"`
}

// patchFor returns a kubectl command that applies the advice on a container, or YAML if the workload cannot be patched.
//
// One patch covers both resources, and always removes the CPU limit. Otherwise, setting the memory request
// equal to the memory limit could make the Pod Guaranteed, and the kubelet would then pin its CPUs.
func patchFor(u Usage, cpu, memory Item) string {
	var want requests
	if cpu.Finding != events.FindingWellSized {
		want.CPU = cpu.Recommended
	} else if u.CPU.Requested > 0 {
		want.CPU = cpu.Requested // the request may exist only as a default from the limit that the patch removes
	}
	if memory.Finding != events.FindingWellSized {
		want.Memory = memory.Recommended
	}
	podSpecPath := ownerKinds[u.Kind].podSpecPath
	isShellSafe := shellSafeName.MatchString(u.Namespace) && shellSafeName.MatchString(u.Workload) && shellSafeName.MatchString(u.Container)
	if podSpecPath == nil || !isShellSafe {
		return yamlSnippet(u, want)
	}
	return kubectlPatch(u, want, podSpecPath)
}

func kubectlPatch(u Usage, want requests, podSpecPath []string) string {
	container := containerPatch{Name: u.Container}
	container.Resources.Requests = want
	container.Resources.Limits.Memory = want.Memory
	encoded, _ := json.Marshal(container) // text always encodes

	list := "containers"
	if u.Init {
		list = "initContainers"
	}
	patch := fmt.Sprintf("{%q:[%s]}", list, encoded)
	for _, field := range slices.Backward(podSpecPath) {
		patch = fmt.Sprintf("{%q:%s}", field, patch)
	}
	return fmt.Sprintf("kubectl -n %s patch %s %s --type strategic -p '%s'", u.Namespace, strings.ToLower(u.Kind), u.Workload, patch)
}

// yamlSnippet returns YAML for the owner to put in the job file or the manifest that the workload comes from.
func yamlSnippet(u Usage, want requests) string {
	var amounts []string
	var limits string
	if want.CPU != "" {
		amounts = append(amounts, "cpu: "+want.CPU)
	}
	if want.Memory != "" {
		amounts = append(amounts, "memory: "+want.Memory)
		limits = ", limits: {memory: " + want.Memory + "}"
	}
	jobFileForm := "{" + strings.Join(amounts, ", ") + "}"
	podSpecForm := "resources: {requests: " + jobFileForm + limits + "}"

	const keepOtherKeys = "# Keep the other keys under resources, such as nvidia.com/gpu, but remove any CPU limit."
	if u.Kind == KindGang {
		return fmt.Sprintf("# In the job file of gang %q, set these for role %q.\n%s\n# In a podSpec, that is %s\nresources: %s",
			u.Workload, u.Container, keepOtherKeys, podSpecForm, jobFileForm)
	}
	container := fmt.Sprintf("container %q", u.Container)
	if u.ExamplePod != "" {
		container += fmt.Sprintf(" of Pods like %q", u.ExamplePod)
	}
	return fmt.Sprintf("# In the manifest of %q, set these for %s.\n%s\n%s", u.Kind+"/"+u.Workload, container, keepOtherKeys, podSpecForm)
}

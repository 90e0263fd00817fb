package advice

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"

	"github.com/muster-scheduler/muster/events"
)

// podSpecs has the path to the Pod's spec, for the kinds in which that can be changed.
var podSpecs = map[string][]string{
	"Deployment":  {"spec", "template", "spec"},
	"StatefulSet": {"spec", "template", "spec"},
	"DaemonSet":   {"spec", "template", "spec"},
	"CronJob":     {"spec", "jobTemplate", "spec", "template", "spec"},
}

// objectName matches every name that those kinds can have, and nothing that a shell would read.
var objectName = regexp.MustCompile(`^[a-z0-9][a-z0-9.-]*$`)

type requests struct {
	CPU    string `json:"cpu,omitempty"`
	Memory string `json:"memory,omitempty"`
}

type containerPatch struct {
	Name      string `json:"name"`
	Resources struct {
		Requests requests `json:"requests"`
		Limits   struct {
			CPU    *struct{} `json:"cpu"` // null removes it
			Memory string    `json:"memory,omitempty"`
		} `json:"limits"`
	} `json:"resources"`
}

// patch is one for the whole container, and always removes the CPU limit. Setting memory's
// request to its limit, alone, could make the Pod Guaranteed, and so pin its CPUs. It
// spells out a CPU request that stays, since that may be there only as the limit's default.
func patch(u Usage, cpu, memory Item) string {
	var want requests
	if cpu.Finding != events.FindingWellSized {
		want.CPU = cpu.Recommended
	} else if u.CPU.Requested > 0 {
		want.CPU = cpu.Requested
	}
	if memory.Finding != events.FindingWellSized {
		want.Memory = memory.Recommended
	}
	path := podSpecs[u.Kind]
	if path == nil || !objectName.MatchString(u.Namespace) || !objectName.MatchString(u.Workload) || !objectName.MatchString(u.Container) {
		return excerpt(u, want)
	}
	c := containerPatch{Name: u.Container}
	c.Resources.Requests, c.Resources.Limits.Memory = want, want.Memory
	body, _ := json.Marshal(c) // text always encodes
	list := "containers"
	if u.Init {
		list = "initContainers"
	}
	return fmt.Sprintf(`kubectl -n %s patch %s %s --type strategic -p '{"%s":{%q:[%s]}%s'`,
		u.Namespace, strings.ToLower(u.Kind), u.Workload, strings.Join(path, `":{"`), list, body, strings.Repeat("}", len(path)))
}

// excerpt is YAML for a file that the owner keeps, where the workload itself cannot be patched.
func excerpt(u Usage, want requests) string {
	var amounts []string
	var limits string
	if want.CPU != "" {
		amounts = append(amounts, "cpu: "+want.CPU)
	}
	if want.Memory != "" {
		amounts, limits = append(amounts, "memory: "+want.Memory), ", limits: {memory: "+want.Memory+"}"
	}
	short := "{" + strings.Join(amounts, ", ") + "}"
	full := "resources: {requests: " + short + limits + "}"
	const rest = "# Keep the other keys under resources, such as nvidia.com/gpu, but remove any CPU limit."
	if u.Kind == KindGang {
		return fmt.Sprintf("# In the job file of gang %q, set these for role %q.\n%s\n# In a podSpec, that is %s\nresources: %s",
			u.Workload, u.Container, rest, full, short)
	}
	where := fmt.Sprintf("container %q", u.Container)
	if u.ExamplePod != "" {
		where += fmt.Sprintf(" of Pods like %q", u.ExamplePod)
	}
	return fmt.Sprintf("# In the manifest of %q, set these for %s.\n%s\n%s", u.Kind+"/"+u.Workload, where, rest, full)
}

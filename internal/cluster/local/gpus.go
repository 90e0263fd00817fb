package local

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/gofrs/flock"

	"github.com/muster-scheduler/muster/internal/core/model"
)

const (
	visibleDevices = "CUDA_VISIBLE_DEVICES"
	// devicesPlaceholder stands for $(CUDA_VISIBLE_DEVICES) until the shim has chosen.
	// No argument or variable that can be run has a NUL.
	devicesPlaceholder = "\x00" + visibleDevices + "\x00"
	// maxGPUs keeps a member's list within what one variable can hold.
	maxGPUs = 1024
)

// isGPU includes amd.com/gpu, whose runtime reads the same variable.
func isGPU(resource string) bool { return strings.HasSuffix(resource, "/gpu") }

func countGPUs(resources model.Resources) (n int) {
	for name, amount := range resources {
		if isGPU(name) {
			n += int(amount)
		}
	}
	return n
}

var deviceName = regexp.MustCompile(`^(\d+|(GPU|MIG)-.+)$`)

// allowedDevices are those to which this process's own environment confines it,
// if it does. As for CUDA, the list ends at the first entry that names no device.
func allowedDevices() (devices []string, confined bool) {
	list, confined := os.LookupEnv(visibleDevices)
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if !deviceName.MatchString(entry) {
			break
		}
		if !slices.Contains(devices, entry) {
			devices = append(devices, entry)
		}
	}
	return devices, confined
}

// limitGPUs lets no node offer more than Muster may use, so that a gang waits in line for them.
func limitGPUs(nodes []model.Node) {
	allowed, confined := allowedDevices()
	if !confined {
		return
	}
	for _, n := range nodes {
		for name, amount := range n.Allocatable {
			if isGPU(name) {
				n.Allocatable[name] = min(amount, int64(len(allowed)))
			}
		}
	}
}

// assignment is an entry in gpus.json. It holds until its member has ended, so
// nothing has to be written to free a device, and a killed shim leaks none.
type assignment struct {
	// Member is the path of its folder within the cluster's.
	Member  string   `json:"member"`
	Node    string   `json:"node"`
	Devices []string `json:"devices"`
}

var errGPUsBusy = errors.New("its node's GPUs are in use")

// takeGPUs assigns devices to a member whose shim holds its lock.
func (f folder) takeGPUs(p process) ([]string, error) {
	if p.GPUs == 0 {
		return nil, nil
	}
	h := f.home()
	lock := flock.New(h.path("gpus.lock"), flock.SetPermissions(fileMode))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()

	held, err := h.assignments()
	if err != nil {
		return nil, err
	}
	devices, err := chooseGPUs(p, held)
	if err != nil {
		return nil, err
	}
	member, err := filepath.Rel(string(h), string(f))
	if err != nil {
		return nil, err
	}
	held = append(held, assignment{Member: member, Node: p.Node, Devices: devices})
	return devices, writeJSON(h.path("gpus.json"), held)
}

// assignments leaves out those of members that have ended, or whose folders have gone.
func (h home) assignments() (held []assignment, err error) {
	var all []assignment
	if err := readJSON(h.path("gpus.json"), &all); ignore(err, os.ErrNotExist) != nil {
		return nil, fmt.Errorf("read %s: %w", h.path("gpus.json"), err)
	}
	for _, a := range all {
		f := folder(h.path(a.Member))
		by, err := f.claimant()
		if err != nil {
			return nil, err
		}
		s, err := f.observe()
		if err != nil {
			return nil, err
		}
		if by == claimedByShim && !s.State.Ended() {
			held = append(held, a)
		}
	}
	return held, nil
}

// chooseGPUs never gives out a device twice on one node. All nodes are on one host,
// so it also prefers the devices that the fewest members of other nodes have.
func chooseGPUs(p process, held []assignment) ([]string, error) {
	users, taken := map[string]int{}, map[string]bool{}
	for _, a := range held {
		for _, device := range a.Devices {
			users[device]++
			taken[device] = taken[device] || a.Node == p.Node
		}
	}
	devices, confined := allowedDevices()
	if confined && len(devices) < p.GPUs {
		return nil, fmt.Errorf("it asks for %d GPUs, but Muster's own %s lists %d; list more, or give the node no more than that",
			p.GPUs, visibleDevices, len(devices))
	}
	if !confined {
		// Later devices would never be chosen, however many the node has.
		for i := range min(p.NodeGPUs, len(users)+p.GPUs) {
			devices = append(devices, strconv.Itoa(i))
		}
	}
	free := slices.DeleteFunc(slices.Clone(devices), func(device string) bool { return taken[device] })
	if len(free) < p.GPUs {
		return nil, errGPUsBusy
	}
	slices.SortStableFunc(free, func(a, b string) int { return cmp.Compare(users[a], users[b]) })
	chosen := free[:p.GPUs]
	return slices.DeleteFunc(devices, func(device string) bool { return !slices.Contains(chosen, device) }), nil
}

// withGPUs is the process, told of its devices. With none, the variable is set and empty.
func (p process) withGPUs(devices []string) process {
	list := strings.Join(devices, ",")
	fill := func(texts []string) (filled []string) {
		for _, text := range texts {
			filled = append(filled, strings.ReplaceAll(text, devicesPlaceholder, list))
		}
		return filled
	}
	p.Args = fill(p.Args)
	p.Env = append(fill(p.Env), visibleDevices+"="+list)
	return p
}

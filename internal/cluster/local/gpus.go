package local

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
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
	visibleDevicesVar = "CUDA_VISIBLE_DEVICES"
	// devicesPlaceholder stands for $(CUDA_VISIBLE_DEVICES) until the shim has chosen the devices.
	// It cannot be confused with a member's own text, since no argument or variable that can be run has a NUL.
	devicesPlaceholder = "\x00" + visibleDevicesVar + "\x00"
	// maxGPUs keeps a member's list of devices within what one variable can hold.
	maxGPUs = 1024
)

// isGPU is also true for amd.com/gpu, whose runtime reads the same variable.
func isGPU(resource string) bool { return strings.HasSuffix(resource, "/gpu") }

func countGPUs(resources model.Resources) int {
	count := 0
	for name, amount := range resources {
		if isGPU(name) {
			count += int(amount)
		}
	}
	return count
}

var deviceName = regexp.MustCompile(`^(\d+|(GPU|MIG)-.+)$`)

// visibleDevices returns the devices in this process's own CUDA_VISIBLE_DEVICES, and whether that is set.
// As for CUDA, the list ends at the first entry that names no device.
func visibleDevices() (devices []string, restricted bool) {
	list, restricted := os.LookupEnv(visibleDevicesVar)
	for entry := range strings.SplitSeq(list, ",") {
		entry = strings.TrimSpace(entry)
		if !deviceName.MatchString(entry) {
			break
		}
		if !slices.Contains(devices, entry) {
			devices = append(devices, entry)
		}
	}
	return devices, restricted
}

// limitGPUsToVisibleDevices lets no node offer more GPUs than Muster may use. So a gang waits in line
// for GPUs, instead of being placed where it cannot get them.
func limitGPUsToVisibleDevices(nodes []model.Node) {
	visible, restricted := visibleDevices()
	if !restricted {
		return
	}
	for _, node := range nodes {
		for name, amount := range node.Allocatable {
			if isGPU(name) {
				node.Allocatable[name] = min(amount, int64(len(visible)))
			}
		}
	}
}

// gpuAssignment is an entry in gpus.json. It counts only until its member has ended, so
// nothing has to be written to free a device, and a killed shim leaks no device.
type gpuAssignment struct {
	// Member is the path of the member's folder, relative to the cluster's folder.
	Member  string   `json:"member"`
	Node    string   `json:"node"`
	Devices []string `json:"devices"`
}

var errGPUsBusy = errors.New("its node's GPUs are in use")

// assignGPUs chooses devices for the member and records them. The caller must hold the member's lock.
func (m memberDir) assignGPUs(p process) ([]string, error) {
	if p.GPUs == 0 {
		return nil, nil
	}
	dir := m.clusterDir()
	lock := flock.New(dir.path(gpusLockFile), flock.SetPermissions(fileMode))
	if err := lock.Lock(); err != nil {
		return nil, err
	}
	defer func() { _ = lock.Close() }()

	assignments, err := dir.liveGPUAssignments()
	if err != nil {
		return nil, err
	}
	devices, err := chooseGPUs(p, assignments)
	if err != nil {
		return nil, err
	}
	member, err := filepath.Rel(string(dir), string(m))
	if err != nil {
		return nil, err
	}
	assignments = append(assignments, gpuAssignment{Member: member, Node: p.Node, Devices: devices})
	return devices, writeJSON(dir.path(gpusFile), assignments)
}

// liveGPUAssignments reads gpus.json, and leaves out the members that have ended or whose folders have gone.
func (d clusterDir) liveGPUAssignments() ([]gpuAssignment, error) {
	var stored []gpuAssignment
	err := readJSON(d.path(gpusFile), &stored)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("read %s: %w", d.path(gpusFile), err)
	}
	var live []gpuAssignment
	for _, assignment := range stored {
		member := memberDir(d.path(assignment.Member))
		by, err := member.takenBy()
		if err != nil {
			return nil, err
		}
		status, err := member.observe()
		if err != nil {
			return nil, err
		}
		if by == takenByShim && !status.State.Ended() {
			live = append(live, assignment)
		}
	}
	return live, nil
}

// chooseGPUs never gives out a device twice on one node. All nodes are on one host, so it also
// prefers the devices that the fewest members of other nodes use. The result is in the order of the host's devices.
func chooseGPUs(p process, assignments []gpuAssignment) ([]string, error) {
	users := map[string]int{}
	usedOnNode := map[string]bool{}
	for _, assignment := range assignments {
		for _, device := range assignment.Devices {
			users[device]++
			if assignment.Node == p.Node {
				usedOnNode[device] = true
			}
		}
	}
	candidates, err := candidateGPUs(p, len(users))
	if err != nil {
		return nil, err
	}
	free := slices.DeleteFunc(slices.Clone(candidates), func(device string) bool { return usedOnNode[device] })
	if len(free) < p.GPUs {
		return nil, errGPUsBusy
	}
	slices.SortStableFunc(free, func(a, b string) int { return cmp.Compare(users[a], users[b]) })
	chosen := free[:p.GPUs]
	return slices.DeleteFunc(candidates, func(device string) bool { return !slices.Contains(chosen, device) }), nil
}

// candidateGPUs lists the devices from which a process may be given some, when so many of the host's are in use.
func candidateGPUs(p process, inUse int) ([]string, error) {
	devices, restricted := visibleDevices()
	if restricted {
		if len(devices) < p.GPUs {
			return nil, fmt.Errorf("it asks for %d GPUs, but Muster's own %s lists %d; list more, or give the node no more than that",
				p.GPUs, visibleDevicesVar, len(devices))
		}
		return devices, nil
	}
	// The first inUse+p.GPUs devices include enough that nobody uses, so later ones would never be chosen.
	for i := range min(p.NodeGPUs, inUse+p.GPUs) {
		devices = append(devices, strconv.Itoa(i))
	}
	return devices, nil
}

// withGPUs returns the process with its devices in CUDA_VISIBLE_DEVICES, and in every reference to that variable.
// With no devices, the variable is set and empty.
func (p process) withGPUs(devices []string) process {
	list := strings.Join(devices, ",")
	fillIn := func(texts []string) []string {
		var filled []string
		for _, text := range texts {
			filled = append(filled, strings.ReplaceAll(text, devicesPlaceholder, list))
		}
		return filled
	}
	p.Args = fillIn(p.Args)
	p.Env = append(fillIn(p.Env), visibleDevicesVar+"="+list)
	return p
}

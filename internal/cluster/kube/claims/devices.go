package claims

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	schedulingv1beta1 "k8s.io/api/scheduling/v1beta1"
	"k8s.io/dynamic-resource-allocation/resourceclaim"
	"k8s.io/utils/ptr"

	"github.com/muster-scheduler/muster/internal/cluster/kube/cache"
	"github.com/muster-scheduler/muster/internal/cluster/kube/inspect"
)

// ResourceClaim is one entry of a Pod's resourceClaims.
type ResourceClaim struct {
	// Entry is the entry's name in the Pod.
	Entry string
	// Name is the claim's name. It is empty until Kubernetes has made the claim from its template.
	Name string
	// Template is empty if the Pod names the claim itself.
	Template string
	// Consumer is the Pod or PodGroup that the claim is to be reserved for.
	Consumer inspect.Consumer
}

// ResourceClaimsOf lists a Pod's resource claims. It leaves out an entry for which Kubernetes has decided to make no claim.
func (r *Reader) ResourceClaimsOf(pod *corev1.Pod) []ResourceClaim {
	if len(pod.Spec.ResourceClaims) == 0 {
		return nil
	}
	group := r.objects.PodGroup(pod)
	var list []ResourceClaim
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		consumer, _ := resourceclaim.BindTo(pod, group, entry) // This fails only for an entry that names nothing, which is never met.
		name, _, err := resourceclaim.Name(pod, entry)
		if errors.Is(err, resourceclaim.ErrClaimNotFound) && inspect.IsPodGroup(consumer) {
			groupEntry := &schedulingv1beta1.PodGroupResourceClaim{Name: entry.Name, ResourceClaimTemplateName: entry.ResourceClaimTemplateName}
			name, _, err = resourceclaim.NameFromPodGroup(group, groupEntry)
		}
		needsNoClaim := name == nil && err == nil
		if needsNoClaim {
			continue
		}
		list = append(list, ResourceClaim{
			Entry:    entry.Name,
			Name:     ptr.Deref(name, ""),
			Template: ptr.Deref(entry.ResourceClaimTemplateName, ""),
			Consumer: consumer,
		})
	}
	return list
}

// CheckUsable returns an error if the Pod may not yet use the claim. claim is the object that has the entry's Name, or nil.
func (c ResourceClaim) CheckUsable(pod *corev1.Pod, claim *resourcev1.ResourceClaim) error {
	switch {
	case c.Name == "":
		return fmt.Errorf("no resource claim has yet been made from the template %s", c.Template)
	case claim == nil || claim.DeletionTimestamp != nil:
		return fmt.Errorf("the resource claim %s does not exist, or is being deleted; create it", c.Name)
	case c.Template != "":
		return resourceclaim.IsForPod(pod, claim, true)
	default:
		return nil
	}
}

// perPod reports whether each Pod that has the entry gets a claim of its own.
func (c ResourceClaim) perPod() bool { return c.Template != "" && !inspect.IsPodGroup(c.Consumer) }

// sharingKey is the same for the entries of all the Pods that share one claim.
func (c ResourceClaim) sharingKey() string {
	if inspect.IsPodGroup(c.Consumer) {
		return string(c.Consumer.UID) + c.Entry
	}
	return c.Name
}

// description names the claim in messages.
func (c ResourceClaim) description() string {
	if c.Template != "" {
		return "a resource claim from the template " + c.Template
	}
	return "the resource claim " + c.Name
}

// pendingClaim is a resource claim that has no devices yet, and the members that will use it.
type pendingClaim struct {
	spec        *claimSpec
	description string
	users       []Member
	// perPod says that there is one user, and that each of its Count Pods gets a claim of its own.
	perPod bool
	// copies is how many such claims each Pod needs. It is more than 1 only for an extended resource, which is a claim for each device.
	copies int
}

func (r *Reader) resolveDevices(members []Member) {
	if err := r.objects.Rights.CheckDeviceRights(); err != nil {
		waitForDeviceRights(members, err)
	}
	pending := slices.Concat(r.collectPendingClaims(members), r.collectExtendedClaims(members))
	if len(pending) == 0 {
		return
	}
	inv := r.inventory()
	counted := r.countedSpecs(inv.classes)
	allNodes := cache.SortedByName(r.objects.Nodes.All())
	problems := map[string]error{} // The key is a spec's resource.
	var remote []*pendingClaim
	for _, claim := range pending {
		problem, checked := problems[claim.spec.resource]
		if !checked {
			problem = r.checkSatisfiable(inv, counted, claim.spec, allNodes)
			problems[claim.spec.resource] = problem
		}
		switch {
		case problem != nil:
			claim.users[0].waitFor("%s cannot be met: %v", claim.description, problem)
		case claim.spec.mayUseRemote(inv.classes):
			remote = append(remote, claim)
		}
		claim.addRequests(inv.classes)
		claim.keepUsersTogether(inv.classes)
	}
	r.resolveRemote(inv, allNodes, remote)
}

func waitForDeviceRights(members []Member, missing error) {
	for _, m := range members {
		if len(m.Pod.Spec.ResourceClaims)+len(resourcesOnlyByClaim(m)) > 0 {
			m.waitFor("its devices cannot be chosen: %v", missing)
		}
	}
}

// collectPendingClaims applies each of the members' claims that is allocated or unusable, and returns the other claims.
func (r *Reader) collectPendingClaims(members []Member) []*pendingClaim {
	var pending []*pendingClaim
	shared := map[string]*pendingClaim{}
	for _, m := range members {
		for _, entry := range r.ResourceClaimsOf(m.Pod) {
			spec := r.applyResourceClaim(m, entry)
			if spec == nil {
				continue
			}
			if known := shared[entry.sharingKey()]; known != nil && !entry.perPod() {
				known.users = append(known.users, m)
				continue
			}
			claim := &pendingClaim{spec: spec, description: entry.description(), users: []Member{m}, perPod: entry.perPod(), copies: 1}
			pending = append(pending, claim)
			if !claim.perPod {
				shared[entry.sharingKey()] = claim
			}
		}
	}
	return pending
}

// applyResourceClaim restricts a member to the nodes that can use an allocated claim, or makes the member wait
// for an unusable claim. For any other claim it changes nothing, and returns the claim's spec.
func (r *Reader) applyResourceClaim(m Member, entry ResourceClaim) (unallocated *claimSpec) {
	claim := r.objects.ResourceClaims.Get(m.Pod.Namespace, entry.Name)
	// A template says as much as its claim will, and exists sooner.
	if template := r.objects.Templates.Get(m.Pod.Namespace, entry.Template); template != nil && claim == nil {
		return r.specOfTemplate(template)
	}
	if entry.Name == "" {
		m.waitFor("the ResourceClaimTemplate %s does not exist; create it", entry.Template)
		return nil
	}
	if err := entry.CheckUsable(m.Pod, claim); err != nil {
		m.waitFor("%v", err)
		return nil
	}
	if inspect.Allocated(claim) {
		m.restrictTo(claim.Status.Allocation.NodeSelector)
		return nil
	}
	return r.specOfClaim(claim)
}

// addRequests makes the claim's first user request its devices.
func (c *pendingClaim) addRequests(classes deviceClasses) {
	requests := c.spec.certainDevices(classes)
	requests[c.spec.resource]++
	c.users[0].request(requests, c.copies)
}

// keepUsersTogether puts the members that share the claim into a group, so that they can all use the same devices.
func (c *pendingClaim) keepUsersTogether(classes deviceClasses) {
	label := c.spec.sharingLabel(classes)
	hasSeveralPods := len(c.users) > 1 || c.users[0].Count > 1
	if label != "" && !c.perPod && hasSeveralPods {
		keepTogether(c.users, c.description, label)
	}
}

// checkSatisfiable returns an error if no node could meet such a claim, even with all of its devices free.
func (r *Reader) checkSatisfiable(inv *inventory, counted map[string]*claimSpec, spec *claimSpec, allNodes []*corev1.Node) error {
	for _, name := range spec.classNames() {
		if _, err := inv.classes.Get(name); err != nil {
			return err
		}
	}
	if counted[spec.resource] == nil {
		return fmt.Errorf("the cluster has more than %d different resource claims and templates, which is the limit; "+
			"delete those that are unused", maxSpecs)
	}
	var firstErr error
	for _, node := range allNodes {
		result := r.fitOnNode(inv, spec, node, nil)
		if result.claims > 0 {
			return nil
		}
		firstErr = cmp.Or(firstErr, result.err)
	}
	return cmp.Or(firstErr, noDevicesError(inv.classes, spec))
}

func noDevicesError(classes deviceClasses, spec *claimSpec) error {
	if slices.ContainsFunc(spec.classNames(), func(name string) bool { return len(classes[name].taints) > 0 }) {
		return errors.New("no node has enough devices that suit it, and some are tainted; see kubectl get resourceslices,devicetaintrules")
	}
	return errors.New("no node has enough devices that suit it; see kubectl get resourceslices")
}

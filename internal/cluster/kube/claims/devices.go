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

	"github.com/muster-scheduler/muster/internal/core/model"
)

// ResourceClaim is one of a Pod's.
type ResourceClaim struct {
	// Name is empty until a claim has been made from its template.
	Name string
	// Consumer is whom it is to be reserved for: the Pod, or its PodGroup.
	Consumer resourcev1.ResourceClaimConsumerReference
	// Template is empty if the Pod names the claim itself. Entry is its name in the Pod.
	Template, Entry string
}

// ForGroup reports whether a claim's consumer is a PodGroup.
func ForGroup(consumer resourcev1.ResourceClaimConsumerReference) bool {
	return consumer.Resource == "podgroups"
}

// DevicesOf leaves out an entry for which Kubernetes has decided to make no claim.
func (r *Reader) DevicesOf(pod *corev1.Pod) (claims []ResourceClaim) {
	var group *schedulingv1beta1.PodGroup
	if len(pod.Spec.ResourceClaims) > 0 {
		group = r.PodGroup(pod)
	}
	for i := range pod.Spec.ResourceClaims {
		entry := &pod.Spec.ResourceClaims[i]
		consumer, _ := resourceclaim.BindTo(pod, group, entry) // an entry that names nothing is never met
		name, _, err := resourceclaim.Name(pod, entry)
		if errors.Is(err, resourceclaim.ErrClaimNotFound) && ForGroup(consumer) {
			name, _, err = resourceclaim.NameFromPodGroup(group, &schedulingv1beta1.PodGroupResourceClaim{Name: entry.Name, ResourceClaimTemplateName: entry.ResourceClaimTemplateName})
		}
		if name != nil || err != nil {
			claims = append(claims, ResourceClaim{ptr.Deref(name, ""), consumer, ptr.Deref(entry.ResourceClaimTemplateName, ""), entry.Name})
		}
	}
	return claims
}

// Usable says why the Pod may not yet use the claim that has the name, if so.
func (c ResourceClaim) Usable(pod *corev1.Pod, claim *resourcev1.ResourceClaim) error {
	switch {
	case c.Name == "":
		return fmt.Errorf("no resource claim has yet been made from the template %s", c.Template)
	case claim == nil || claim.DeletionTimestamp != nil:
		return fmt.Errorf("the resource claim %s does not exist, or is being deleted; create it", c.Name)
	case c.Template != "":
		return resourceclaim.IsForPod(pod, claim, true)
	}
	return nil
}

// want is a claim that has no devices yet, and the members that will use it.
type want struct {
	*ask
	title string
	users []Member
	// each says that every one of a member's count has a claim of its own.
	each bool
}

func (r *Reader) resolveDevices(members []Member) {
	var wants []*want
	shared := map[string]*want{}
	for _, m := range members {
		for _, c := range r.DevicesOf(m.Pod) {
			w, key := r.want(m, c), c.Name
			if w == nil {
				continue
			} else if ForGroup(c.Consumer) {
				key = string(c.Consumer.UID) + c.Entry
			} else if w.each = c.Template != ""; w.each {
				key = ""
			}
			if shared[key] == nil || key == "" {
				shared[key], wants = w, append(wants, w)
			}
			shared[key].users = append(shared[key].users, m)
		}
	}
	if len(wants) == 0 {
		return
	}
	s, asks, nodes := r.stock(), r.asks(), byName(r.Nodes.All())
	troubles := map[string]string{}
	for _, w := range wants {
		if _, known := troubles[w.resource]; !known {
			troubles[w.resource] = r.trouble(s, w.ask, nodes, asks[w.resource] != nil)
		}
		if trouble := troubles[w.resource]; trouble != "" {
			w.users[0].await("%s cannot be met: %s", w.title, trouble)
		}
		w.request(s)
	}
	r.planRemote(s, nodes, slices.DeleteFunc(wants, func(w *want) bool { return !s.isRemote(w.ask) || troubles[w.resource] != "" }))
}

// want limits a member by a claim that has its devices, and returns any other.
func (r *Reader) want(m Member, c ResourceClaim) *want {
	claim := r.ResourceClaims.Get(m.Pod.Namespace, c.Name)
	// The template says as much as the claim will, and is there sooner.
	if template := r.Templates.Get(m.Pod.Namespace, c.Template); template != nil && claim == nil {
		return &want{ask: r.askOf(template, &template.Spec.Spec), title: "a resource claim from the template " + c.Template}
	} else if c.Name == "" {
		m.await("the ResourceClaimTemplate %s does not exist; create it", c.Template)
	} else if err := c.Usable(m.Pod, claim); err != nil {
		m.await("%v", err)
	} else if a := claim.Status.Allocation; a != nil {
		m.limit(a.NodeSelector)
	} else if c.Template != "" {
		return &want{ask: r.askOf(claim, &claim.Spec), title: "a resource claim from the template " + c.Template}
	} else {
		return &want{ask: r.askOf(claim, &claim.Spec), title: "the resource claim " + c.Name}
	}
	return nil
}

// request has the first user ask for the devices, and the rest keep within their reach.
func (w *want) request(s *stock) {
	first := w.users[0]
	requests := s.counts(w.ask)
	requests[w.resource]++
	requests.Add(first.Role.Needs.Requests, 1)
	first.Role.Needs.Requests = requests
	if label := s.scope(w.ask); label != "" && !w.each && (len(w.users) > 1 || first.Count > 1) {
		group := model.Group{Name: w.title, Label: label, UntilAllocated: true}
		for _, m := range w.users {
			if !slices.Contains(m.Role.Groups, group) {
				m.Role.Groups = append(m.Role.Groups, group)
			}
		}
	}
}

// trouble says why no node could meet a claim even with all its devices free, or is "".
func (r *Reader) trouble(s *stock, a *ask, nodes []*corev1.Node, counted bool) string {
	if !counted {
		return fmt.Sprintf("the cluster has more than %d different resource claims and templates, which is the limit; delete those that are unused", maxAsks)
	}
	var failure error
	for _, name := range a.classes() {
		_, err := s.Get(name)
		failure = cmp.Or(failure, err)
	}
	for i, known := 0, failure == nil; i < len(nodes) && known; i++ {
		room := r.room(s, a, nodes[i], nil)
		failure = cmp.Or(failure, room.err)
		if room.copies > 0 {
			return ""
		}
	}
	return cmp.Or(failure, errors.New("no node has enough devices that suit it; see kubectl get resourceslices")).Error()
}

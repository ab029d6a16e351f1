package collect

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/fields"

	"aksdoctor/internal/kube"
	"aksdoctor/internal/kubeclient"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// readBackends reads what lies behind the Ingresses. Nothing here grows with workloads that no Ingress uses.
func (r *round) readBackends() {
	r.ingresses()
	ingresses := r.view().Ingresses.Value
	used := map[snapshot.Key]bool{}
	for _, ingress := range ingresses {
		for _, backend := range ingress.Backends() {
			used[ingress.Sibling(backend.Service)] = true
		}
	}
	namespaces := namespacesOf(used)
	parallel(r.targets,
		func() { r.readSecrets(ingresses) },
		func() { r.readPolicies(namespaces) },
		func() {
			parallel(func() { r.readPods(r.readServices(used)) }, func() { r.readEndpoints(maps.Clone(used)) })
			r.readWorkloads(used)
		})
}

func namespacesOf(keys map[snapshot.Key]bool) []string {
	var namespaces []string
	for key := range keys {
		namespaces = append(namespaces, key.Namespace)
	}
	return text.Set(namespaces)
}

// readServices returns the Services in use. Of their neighbours it keeps the names, to point out a near miss.
func (r *round) readServices(used map[snapshot.Key]bool) []*snapshot.Service {
	var inUse []*snapshot.Service
	services := byName[*snapshot.Service]{}
	outcomes := listEach(r, kube.Services, namespacesOf(used), nil, func(s *corev1.Service) {
		service := &snapshot.Service{Meta: snapshot.Meta{Key: snapshot.Key{Namespace: s.Namespace, Name: s.Name}}}
		if used[service.Key] {
			service = snapshot.NewService(s)
			inUse = append(inUse, service)
		}
		services.set(s.Namespace, s.Name, service)
	})
	store(r, &r.snap.Services, services, outcomes)
	return slices.DeleteFunc(inUse, func(s *snapshot.Service) bool { return outcomes[s.Namespace] != nil || len(s.Selector) == 0 })
}

func (r *round) readEndpoints(used map[snapshot.Key]bool) {
	r.balancers()
	for _, service := range r.view().LoadBalancers.Value {
		used[service.Key] = true
	}
	endpoints := byName[*snapshot.Endpoints]{}
	store(r, &r.snap.Endpoints, endpoints, listEach(r, kube.Endpoints, namespacesOf(used), nil, func(e *snapshot.APIEndpoints) {
		if used[snapshot.Key{Namespace: e.Namespace, Name: e.Name}] {
			endpoints.set(e.Namespace, e.Name, snapshot.NewEndpoints(e))
		}
	}))
}

// label is one of a Service's selector labels, by which its pods are both asked for and found.
type label struct{ namespace, key, value string }

// readPods reads only pods that carry a label that some backend selects.
func (r *round) readPods(services []*snapshot.Service) {
	byLabel, keys := map[label][]*snapshot.Service{}, map[snapshot.Key]bool{}
	for _, service := range services {
		key := tellingKey(service.Selector)
		l := label{service.Namespace, key, service.Selector[key]}
		byLabel[l], keys[service.Key] = append(byLabel[l], service), true
	}
	pods, seen := byName[[]*snapshot.Pod]{}, map[snapshot.Key]bool{}
	outcomes := listEach(r, kube.Pods, namespacesOf(keys), func(namespace string) []string { return selectors(byLabel, namespace) }, func(p *corev1.Pod) {
		key := snapshot.Key{Namespace: p.Namespace, Name: p.Name}
		if seen[key] || hasEnded(p) {
			return
		}
		seen[key] = true
		pod := snapshot.NewPod(p)
		for name, value := range p.Labels {
			for _, service := range byLabel[label{p.Namespace, name, value}] {
				if service.Selects(p.Labels) {
					pods.set(p.Namespace, service.Name, append(pods[p.Namespace][service.Name], pod))
				}
			}
		}
	})
	for key := range keys {
		slices.SortFunc(pods[key.Namespace][key.Name], func(a, b *snapshot.Pod) int { return cmp.Compare(a.Name, b.Name) })
	}
	store(r, &r.snap.Pods, pods, outcomes)
}

// tellingKey picks the selector's label that is likely to match the fewest other pods.
func tellingKey(selector map[string]string) string {
	for _, key := range []string{"app", "app.kubernetes.io/name", "app.kubernetes.io/instance"} {
		if _, ok := selector[key]; ok {
			return key
		}
	}
	return slices.Min(slices.Collect(maps.Keys(selector)))
}

// Past these, a wider request is cheaper than a longer one or than more of them.
const mostValues, mostSelectors = 100, 8

func selectors(labels map[label][]*snapshot.Service, namespace string) []string {
	values := map[string][]string{}
	for l := range labels {
		if namespace == "" || l.namespace == namespace {
			values[l.key] = append(values[l.key], l.value)
		}
	}
	if len(values) > mostSelectors {
		return []string{""}
	}
	var all []string
	for key, wanted := range values {
		if distinct := text.Set(wanted); len(distinct) > mostValues || slices.Contains(wanted, "") {
			all = append(all, key)
		} else {
			all = append(all, key+" in ("+strings.Join(distinct, ",")+")")
		}
	}
	return all
}

func (r *round) readPolicies(namespaces []string) {
	policies := map[string][]snapshot.Policy{}
	outcomes := listEach(r, kube.NetworkPolicies, namespaces, nil, func(p *networkingv1.NetworkPolicy) {
		policies[p.Namespace] = append(policies[p.Namespace], snapshot.NewPolicy(p))
	})
	for _, inNamespace := range policies {
		slices.SortFunc(inNamespace, func(a, b snapshot.Policy) int { return a.Compare(b.Key) })
	}
	store(r, &r.snap.Policies, policies, outcomes)
}

// readWorkloads reads the Deployments beside a Service that has no endpoints, to say which it was meant to select.
func (r *round) readWorkloads(used map[snapshot.Key]bool) {
	s, empty := r.view(), map[snapshot.Key]bool{}
	for key := range used {
		if ready, notReady := s.EndpointsOf(key).Value.Count(); s.Service(key).OK() && ready+notReady == 0 {
			empty[key] = true
		}
	}
	workloads := map[string][]snapshot.Workload{}
	outcomes := listEach(r, kube.Deployments, namespacesOf(empty), nil, func(d *appsv1.Deployment) {
		workloads[d.Namespace] = append(workloads[d.Namespace], snapshot.NewWorkload(d))
	})
	for _, inNamespace := range workloads {
		slices.SortFunc(inNamespace, func(a, b snapshot.Workload) int { return cmp.Compare(a.Name, b.Name) })
	}
	store(r, &r.snap.Workloads, workloads, outcomes)
}

// fewAddresses is where one list of all pods becomes cheaper than a request for each address.
const fewAddresses = 16

// readPodsAt finds out which of some addresses are pods of this cluster.
func (r *round) readPodsAt(addresses []string) {
	batches := [][]string{addresses}
	if len(addresses) <= fewAddresses {
		batches = slices.Collect(slices.Chunk(addresses, 1))
	}
	each(batches, func(batch []string) {
		query := kubeclient.Query{Ref: kube.Pods.In("")}
		if len(batch) == 1 {
			query.Fields = fields.OneTermEqualSelector("status.podIP", batch[0]).String()
		}
		owners := map[string]snapshot.Key{}
		err := visit(r, query, func(p *corev1.Pod) {
			if !hasEnded(p) {
				owners[p.Status.PodIP] = snapshot.Key{Namespace: p.Namespace, Name: p.Name}
			}
		})
		for _, address := range batch {
			read := listed(owners[address], err)
			if read.OK() && read.Value.Name == "" {
				read = snapshot.Missing[snapshot.Key]()
			}
			put(r, &r.snap.PodsAt, address, read)
		}
	})
}

func hasEnded(p *corev1.Pod) bool {
	return p.Status.Phase == corev1.PodSucceeded || p.Status.Phase == corev1.PodFailed
}

package demo

import (
	"maps"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	quantity "k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic/agic"
)

// The Services in front of the simulated proxies.
var (
	NginxService   = snapshot.Key{Namespace: "ingress-nginx", Name: "ingress-nginx-controller"}
	TraefikService = snapshot.Key{Namespace: "traefik", Name: "traefik"}
)

// Class is an installed Ingress controller.
type Class struct{ Name, Address string }

// Take gives Ingresses the class, and the address that its controller would write to them.
func (c Class) Take(ingresses ...*networkingv1.Ingress) {
	for _, ingress := range ingresses {
		ingress.Spec.IngressClassName = &c.Name
		ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: c.Address}}
		maps.DeleteFunc(ingress.Annotations, func(key, _ string) bool { return strings.HasPrefix(key, agic.AnnotationPrefix) })
	}
}

// AddProxies adds two proxies behind a load balancer, on ports 80 and 443.
func (w *World) AddProxies(key snapshot.Key, address, image string, args ...string) *corev1.Service {
	service := w.AddBalanced(key.Namespace, key.Name, address, 80)
	secure := corev1.ServicePort{Name: "https", Protocol: corev1.ProtocolTCP, Port: 443, NodePort: 31443, TargetPort: intstr.FromInt32(8080)}
	service.Spec.Ports = append(service.Spec.Ports, secure)
	subset := &Get[*snapshot.APIEndpoints](w, key.Namespace, key.Name).Subsets[0]
	subset.Ports = append(subset.Ports, corev1.EndpointPort{Name: secure.Name, Protocol: corev1.ProtocolTCP, Port: 8080})
	for _, pod := range w.podsOf(key) {
		pod.Spec.Containers[0].Image, pod.Spec.Containers[0].Args = image, args
	}
	return service
}

func (w *World) addNginx(key snapshot.Key, address, image string) {
	w.AddProxies(key, address, image, "--configmap=$(POD_NAMESPACE)/"+key.Name)
	w.Add(&corev1.ConfigMap{ObjectMeta: meta(key.Namespace, key.Name), Data: map[string]string{}})
}

func (w *World) addClass(name, controller string) {
	w.Add(&networkingv1.IngressClass{ObjectMeta: meta("", name), Spec: networkingv1.IngressClassSpec{Controller: controller}})
}

// InstallNginx adds a self-managed ingress-nginx.
func (w *World) InstallNginx() Class {
	class := Class{"nginx", "203.0.113.19"}
	w.addNginx(NginxService, class.Address, "ingress-nginx/controller:v1.12.1")
	w.addClass(class.Name, "k8s.io/ingress-nginx")
	return class
}

// InstallTraefik adds Traefik.
func (w *World) InstallTraefik() Class {
	class := Class{"traefik", "203.0.113.27"}
	w.AddProxies(TraefikService, class.Address, "traefik:v3.3.4")
	w.addClass(class.Name, "traefik.io/ingress-controller")
	return class
}

// MoveTo gives every Ingress to another controller, and takes AGIC out.
func (w *World) MoveTo(class Class) {
	w.RemoveAGIC()
	w.Remove(Get[*networkingv1.IngressClass](w, "", agic.DefaultClass))
	class.Take(All[*networkingv1.Ingress](w)...)
}

// AddIngressRoute adds a route of Traefik's own kind.
func (w *World) AddIngressRoute(name, host string) {
	routes := []map[string]string{{"match": "Host(`" + host + "`)"}}
	w.Add(&Custom{Kind: IngressRoutes.Name, ObjectMeta: meta("shop", name), Spec: encode(map[string]any{"routes": routes})})
}

// Isolate has AKS enforce a policy that admits only a namespace's own pods.
func (w *World) Isolate(namespace string) *networkingv1.NetworkPolicy {
	w.Cluster.Network.Policy = "calico"
	neighbours := networkingv1.NetworkPolicyIngressRule{From: []networkingv1.NetworkPolicyPeer{{PodSelector: &metav1.LabelSelector{}}}}
	policy := &networkingv1.NetworkPolicy{ObjectMeta: meta(namespace, "only-neighbours")}
	policy.Spec.Ingress = append(policy.Spec.Ingress, neighbours)
	w.Add(policy)
	return policy
}

func (w *World) podsOf(service snapshot.Key) []*corev1.Pod {
	return lists.Where(All[*corev1.Pod](w), func(pod *corev1.Pod) bool {
		return pod.Namespace == service.Namespace && pod.Labels["app"] == service.Name
	})
}

// StopPods makes every pod of a Service unready, in the way that the function sets.
func (w *World) StopPods(service snapshot.Key, how func(*corev1.Pod)) {
	for _, pod := range w.podsOf(service) {
		pod.Status.Conditions, pod.Status.ContainerStatuses = nil, []corev1.ContainerStatus{{Name: pod.Spec.Containers[0].Name}}
		how(pod)
	}
	subset := &Get[*snapshot.APIEndpoints](w, service.Namespace, service.Name).Subsets[0]
	subset.Addresses, subset.NotReadyAddresses = nil, subset.Addresses
}

// OutOfMemory is a pod that is killed at its limit of 96Mi, again and again.
func OutOfMemory(pod *corev1.Pod) {
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: quantity.MustParse("96Mi")}
	status := &pod.Status.ContainerStatuses[0]
	status.RestartCount, status.State.Waiting = 12, &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}
	status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{Reason: "OOMKilled", ExitCode: 137, FinishedAt: Ago(time.Minute)}
}

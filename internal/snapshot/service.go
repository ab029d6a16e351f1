package snapshot

import (
	"cmp"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"aksdoctor/internal/text"
)

// Service is a Service.
type Service struct {
	Meta
	Type           corev1.ServiceType   `json:"type,omitzero"`
	Selector       map[string]string    `json:"selector,omitzero"`
	Ports          []corev1.ServicePort `json:"ports,omitzero"`
	Addresses      []string             `json:"addresses,omitzero"`
	LoadBalancerIP string               `json:"loadBalancerIP,omitzero"`
	Class          string               `json:"loadBalancerClass,omitzero"`
	LocalTraffic   bool                 `json:"localTraffic,omitzero"`
	HealthPort     int32                `json:"healthCheckNodePort,omitzero"`
	Deleting       bool                 `json:"deleting,omitzero"`
}

// NewService trims a Service.
func NewService(s *corev1.Service) *Service {
	service := &Service{Meta: NewMeta(&s.ObjectMeta), Type: s.Spec.Type, Selector: s.Spec.Selector, Ports: s.Spec.Ports,
		LoadBalancerIP: s.Spec.LoadBalancerIP, Class: ptr.Deref(s.Spec.LoadBalancerClass, ""), HealthPort: s.Spec.HealthCheckNodePort,
		LocalTraffic: s.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal, Deleting: s.DeletionTimestamp != nil}
	for _, address := range s.Status.LoadBalancer.Ingress {
		service.Addresses = append(service.Addresses, cmp.Or(address.IP, address.Hostname))
	}
	return service
}

// Selects reports whether the Service's selector matches the labels.
func (s *Service) Selects(labels map[string]string) bool {
	for key, value := range s.Selector {
		if got, ok := labels[key]; !ok || got != value {
			return false
		}
	}
	return len(s.Selector) > 0
}

// APIEndpoints is deprecated in Kubernetes, but it is what AGIC reads.
type APIEndpoints = corev1.Endpoints //nolint:staticcheck // see above

// APISubset is a part of APIEndpoints.
type APISubset = corev1.EndpointSubset //nolint:staticcheck // see APIEndpoints

// Endpoints is a Service's addresses.
type Endpoints struct {
	Changed time.Time `json:"changed,omitzero"`
	Subsets []Subset  `json:"subsets,omitzero"`
}

// Subset is addresses that share their ports.
type Subset struct {
	Ready    []string         `json:"ready,omitzero"`
	NotReady []string         `json:"notReady,omitzero"`
	Ports    map[string]int32 `json:"ports,omitzero"` // TCP ports by the Service port's name
}

// NewEndpoints trims an Endpoints object.
func NewEndpoints(e *APIEndpoints) *Endpoints {
	triggered, _ := time.Parse(time.RFC3339, e.Annotations[corev1.EndpointsLastChangeTriggerTime])
	endpoints := &Endpoints{Changed: Latest(NewMeta(&e.ObjectMeta).Changed, triggered)}
	for _, s := range e.Subsets {
		subset := Subset{Ports: map[string]int32{}}
		for _, address := range s.Addresses {
			subset.Ready = append(subset.Ready, address.IP)
		}
		for _, address := range s.NotReadyAddresses {
			subset.NotReady = append(subset.NotReady, address.IP)
		}
		for _, port := range s.Ports {
			if port.Protocol == corev1.ProtocolTCP {
				subset.Ports[port.Name] = port.Port
			}
		}
		endpoints.Subsets = append(endpoints.Subsets, subset)
	}
	return endpoints
}

// Count returns how many addresses are ready and how many are not.
func (e *Endpoints) Count() (ready, notReady int) {
	if e == nil {
		return 0, 0
	}
	for _, subset := range e.Subsets {
		ready, notReady = ready+len(subset.Ready), notReady+len(subset.NotReady)
	}
	return ready, notReady
}

// Pod is a pod behind a Service.
type Pod struct {
	Name   string            `json:"name"`
	Labels map[string]string `json:"labels,omitzero"`
	IP     string            `json:"ip,omitzero"`
	Ready  bool              `json:"ready,omitzero"`
	// Moved is when the pod began, or began to end.
	Moved time.Time `json:"moved,omitzero"`
	// Trouble is why a container is not running.
	Trouble string    `json:"trouble,omitzero"`
	Ports   []PodPort `json:"ports,omitzero"`
}

// PodPort is a declared port, with the HTTP probe of the container that declares it.
type PodPort struct {
	Name  string    `json:"name,omitzero"`
	Port  int32     `json:"port"`
	Probe *PodProbe `json:"probe,omitzero"`
}

// PodProbe is an httpGet probe. Its headers can hold credentials and are left out.
type PodProbe struct {
	Host  string `json:"host,omitzero"`
	Path  string `json:"path,omitzero"`
	Port  int32  `json:"port,omitzero"`
	HTTPS bool   `json:"https,omitzero"`
}

// NewPod trims a pod.
func NewPod(p *corev1.Pod) *Pod {
	pod := &Pod{Name: p.Name, Labels: p.Labels, IP: p.Status.PodIP, Moved: p.CreationTimestamp.UTC(),
		Ready: condition(p, corev1.PodReady).Status == corev1.ConditionTrue}
	if p.Status.StartTime != nil {
		pod.Moved = Latest(pod.Moved, p.Status.StartTime.UTC())
	}
	if p.DeletionTimestamp != nil {
		pod.Moved = Latest(pod.Moved, p.DeletionTimestamp.UTC())
	}
	if scheduled := condition(p, corev1.PodScheduled); scheduled.Status == corev1.ConditionFalse {
		pod.Trouble = scheduled.Reason
	}
	for _, status := range p.Status.ContainerStatuses {
		if status.State.Waiting != nil {
			pod.Trouble = status.State.Waiting.Reason
		}
	}
	for i := range p.Spec.Containers {
		container := &p.Spec.Containers[i]
		probe := httpProbe(container)
		for _, port := range container.Ports {
			pod.Ports = append(pod.Ports, PodPort{port.Name, port.ContainerPort, probe})
		}
	}
	return pod
}

// Declares reports whether a container of the pod lists the port.
func (p *Pod) Declares(port int32) bool {
	return slices.ContainsFunc(p.Ports, func(declared PodPort) bool { return declared.Port == port })
}

func condition(p *corev1.Pod, kind corev1.PodConditionType) corev1.PodCondition {
	if i := slices.IndexFunc(p.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == kind }); i >= 0 {
		return p.Status.Conditions[i]
	}
	return corev1.PodCondition{}
}

func httpProbe(container *corev1.Container) *PodProbe {
	for _, candidate := range []*corev1.Probe{container.ReadinessProbe, container.LivenessProbe} {
		if candidate == nil || candidate.HTTPGet == nil {
			continue
		}
		get := candidate.HTTPGet
		probe := &PodProbe{Host: get.Host, Path: text.Redact(get.Path), Port: get.Port.IntVal, HTTPS: get.Scheme == corev1.URISchemeHTTPS}
		for _, port := range container.Ports {
			if get.Port.Type == intstr.String && port.Name == get.Port.StrVal {
				probe.Port = port.ContainerPort
			}
		}
		return probe
	}
	return nil
}

// Workload is a Deployment, read to explain a Service that has no pods.
type Workload struct {
	Name     string            `json:"name"`
	Replicas int32             `json:"replicas"`
	Labels   map[string]string `json:"podLabels,omitzero"`
}

// NewWorkload trims a Deployment.
func NewWorkload(d *appsv1.Deployment) Workload {
	return Workload{d.Name, ptr.Deref(d.Spec.Replicas, 1), d.Spec.Template.Labels}
}

// Policy is a NetworkPolicy.
type Policy struct {
	Meta
	Spec networkingv1.NetworkPolicySpec `json:"spec"`
}

// NewPolicy trims a NetworkPolicy.
func NewPolicy(p *networkingv1.NetworkPolicy) Policy { return Policy{NewMeta(&p.ObjectMeta), p.Spec} }

// Event is an event about an object.
type Event struct {
	Object  string    `json:"object"`
	Reason  string    `json:"reason"`
	Message string    `json:"message"`
	Time    time.Time `json:"time"`
}

// NewEvent trims an event.
func NewEvent(e *corev1.Event) Event {
	last := Latest(e.LastTimestamp.Time, e.EventTime.Time, ptr.Deref(e.Series, corev1.EventSeries{}).LastObservedTime.Time)
	if last.IsZero() {
		last = e.CreationTimestamp.Time
	}
	return Event{e.InvolvedObject.Name, e.Reason, text.Redact(e.Message), last.UTC()}
}

// LastEvent returns the newest event about an object with one of the reasons, or the zero Event.
func LastEvent(events []Event, object string, reasons ...string) Event {
	var last Event
	for _, event := range events {
		if event.Object == object && slices.Contains(reasons, event.Reason) && !event.Time.Before(last.Time) {
			last = event
		}
	}
	return last
}

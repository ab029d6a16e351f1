package balancer

import (
	"cmp"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

// Probe is how the load balancer decides whether a node takes a port's traffic.
type Probe struct {
	// Protocol is TCP for a probe that only connects.
	Protocol traffic.Protocol
	NodePort int32
	Path     string
	// Live says that it was read from the load balancer, and not worked out from the Service.
	Live bool
}

// ProbeOf returns the probe for a port of a Service. It is the zero Probe where the node itself is asked, or nothing is.
func ProbeOf(s *snapshot.Snapshot, service *snapshot.Service, port snapshot.ServicePort) Probe {
	balancer := s.Balancers.At(aks.BalancerOf(service, s.NodeGroup))
	if !balancer.OK() {
		return derivedProbe(service, port)
	}
	probe, found := liveProbe(balancer.Value, service, port)
	switch {
	case !found:
		return derivedProbe(service, port)
	case probe.Name == "" || strings.Contains(probe.Name, sharedProbe):
		return Probe{}
	}
	live := probe.Props
	return Probe{traffic.Protocol(strings.ToLower(live.Protocol)), live.Port, string(live.RequestPath), true}
}

// In shared mode, one probe of kube-proxy serves every Service.
const sharedProbe = "cluster-service-shared"

func liveProbe(balancer *arm.LoadBalancer, service *snapshot.Service, port snapshot.ServicePort) (arm.Part[arm.Probe], bool) {
	// The cloud provider starts its names with "a" and the Service's UID.
	const prefixLength = 32
	prefix := "a" + strings.ReplaceAll(string(service.UID), "-", "")
	prefix = prefix[:min(len(prefix), prefixLength)]
	for _, rule := range balancer.Rules {
		if strings.HasPrefix(rule.Name, prefix) && rule.Props.FrontendPort == port.Port {
			return arm.Index(balancer.Probes).At(rule.Props.Probe), true
		}
	}
	return lists.First(balancer.Probes, func(probe arm.Part[arm.Probe]) bool {
		isShared := strings.Contains(probe.Name, sharedProbe) && !service.LocalTraffic
		return isShared || probe.Props.Port != 0 && (probe.Props.Port == port.NodePort || probe.Props.Port == service.HealthPort)
	})
}

// derivedProbe follows the cloud provider: the port's own annotation, then appProtocol, then the Service's annotation.
func derivedProbe(service *snapshot.Service, port snapshot.ServicePort) Probe {
	own := func(name string) string { return service.Annotations[aks.PortAnnotation(port.Port, name)] }
	asksNode := service.LocalTraffic && !aks.SendsProxyHeader(service) && own(aks.PortProbePort) == ""
	if asksNode || port.Protocol != corev1.ProtocolTCP || own("no_probe_rule") == "true" || own("no_lb_rule") == "true" {
		return Probe{}
	}
	probe := Probe{
		Protocol: traffic.Protocol(strings.ToLower(strings.TrimSpace(cmp.Or(own(aks.PortProbeProtocol), port.AppProtocol, service.Annotations[aks.ProbeProtocol])))),
		NodePort: port.NodePort,
		Path:     cmp.Or(own(aks.PortProbePath), service.Annotations[aks.ProbePath], "/"),
	}
	if named := own(aks.PortProbePort); named != "" {
		other, _ := lists.First(service.Ports, func(p snapshot.ServicePort) bool { return p.Name == named || strconv.Itoa(int(p.Port)) == named })
		probe.NodePort = other.NodePort
	}
	if !probe.IsHTTP() {
		probe.Protocol = traffic.TCP
	}
	return probe
}

// IsHTTP reports whether the probe wants a 200.
func (p Probe) IsHTTP() bool { return p.Protocol == traffic.HTTP || p.Protocol == traffic.HTTPS }

// Package balancer provides a door for each LoadBalancer Service, and says how Azure probes one.
package balancer

import (
	"strconv"
	"strings"

	"aksdoctor/internal/aks"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/traffic"
)

// Frontend is the address that Azure gives a Service.
func Frontend(s *snapshot.Snapshot, service *snapshot.Service) traffic.Frontend {
	frontend := traffic.Frontend{Service: service, Private: aks.RequestedIPOf(service, s.NodeGroup).Internal}
	if len(service.Addresses) > 0 {
		frontend.Address = service.Addresses[0]
	}
	return frontend
}

// Door is a Service that takes connections straight to its own pods.
func Door(s *snapshot.Snapshot, service *snapshot.Service) *traffic.Door {
	var listeners []*traffic.Listener
	for _, port := range service.Ports {
		backend := &traffic.Backend{Service: service.Key, Port: strconv.Itoa(int(port.Port)), Weight: 1}
		backend.AddEndpoints(&s.Kube, port)
		listeners = append(listeners, &traffic.Listener{
			Port:     port.Port,
			Protocol: traffic.Protocol(strings.ToLower(string(port.Protocol))),
			Routes:   []*traffic.Route{{Source: traffic.Source{Kind: kube.Services, Meta: &service.Meta}, Backends: []*traffic.Backend{backend}}},
		})
	}
	return &traffic.Door{
		Kind:      traffic.Balancer,
		Name:      service.Key.String(),
		ID:        "Service " + service.Key.String(),
		Frontends: []traffic.Frontend{Frontend(s, service)},
		Wanted:    traffic.NewRouting(listeners),
	}
}

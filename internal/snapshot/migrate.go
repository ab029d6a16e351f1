package snapshot

import (
	"aksdoctor/internal/text"
)

// migrateFrom1 brings a snapshot that was decoded from format 1 up to format 2.
// Format 2 has every field of format 1, but takes a gap to mean "not collected" where format 1 meant "none".
func (s *Snapshot) migrateFrom1() {
	s.FromFormat1 = true
	for namespace, services := range s.Services {
		for _, service := range services.Value {
			// Of a Service that no route used, format 1 held the name alone.
			service.NameOnly = service.UID == "" && service.Ports == nil
			if !service.NameOnly {
				addIfRead(s.Endpoints, namespace, service.Name, &Endpoints{})
				addIfRead(s.Pods, namespace, service.Name, nil)
				s.mirrorEndpoints(service)
			}
		}
	}
	for _, service := range s.LoadBalancers.Value {
		addIfRead(s.Endpoints, service.Namespace, service.Name, &Endpoints{})
		s.mirrorEndpoints(service)
	}
	for _, workloads := range s.Workloads {
		for i := range workloads.Value {
			workloads.Value[i].Kind = "Deployment"
		}
	}
	s.redactAgain()
}

func addIfRead[T any](table Table[map[string]T], namespace, name string, none T) {
	read := table[namespace]
	if _, held := read.Value[name]; held || !read.OK() {
		return
	}
	if read.Value == nil {
		read.Value = map[string]T{}
	}
	read.Value[name], table[namespace] = none, read
}

// mirrorEndpoints stands Endpoints in for EndpointSlices. For a Service with a selector, Kubernetes keeps them the same.
func (s *Snapshot) mirrorEndpoints(service *Service) {
	endpoints := s.EndpointsOf(service.Key)
	if len(service.Selector) == 0 || !endpoints.OK() {
		return
	}
	if !s.Slices[service.Namespace].OK() {
		s.Slices.Put(service.Namespace, Found(map[string]*Endpoints{}))
	}
	addIfRead(s.Slices, service.Namespace, service.Name, endpoints.Value)
}

// redactAgain removes the shapes of credential that format 1 let through.
func (s *Snapshot) redactAgain() {
	for _, c := range s.Controllers.Value {
		for i, line := range c.Log.Value {
			c.Log.Value[i] = text.Redact(line)
		}
	}
	for _, ingress := range s.Ingresses.Value {
		for key, value := range ingress.Annotations {
			ingress.Annotations[key] = text.Redact(value)
		}
	}
}

// NotInFormat1 is the reason why something that format 1 never held is unknown. It is "" for any other snapshot.
func (k *Kube) NotInFormat1(what string) string {
	if k.FromFormat1 {
		return what + ": " + NotCollected + ", since the snapshot has format 1"
	}
	return ""
}

package agic

import (
	"maps"
	"slices"
	"strings"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// Claims sorts the cluster's Ingresses by whether they are AGIC's.
type Claims struct {
	installs []*Install
	// unseen stands in for an AGIC that could not be found or read, and has the standard class. It may be nil.
	unseen *Install

	Own []*snapshot.Ingress
	// Misaddressed are written for an AGIC that does not take them.
	Misaddressed []*snapshot.Ingress
	Others       []*snapshot.Ingress
}

// Claim asks each AGIC which Ingresses it takes.
func Claim(s *snapshot.Snapshot) Claims {
	c := Claims{installs: Find(s)}
	known := lists.Where(c.installs, func(i *Install) bool { return i.Unknown == "" })
	takers := known
	if len(known) == 0 || len(known) < len(c.installs) || !s.Controllers.OK() {
		c.unseen = &Install{Settings: AddonDefaults}
		takers = append(slices.Clip(known), c.unseen)
	}
	for _, ingress := range s.Ingresses.Value {
		switch {
		case slices.ContainsFunc(takers, func(i *Install) bool { return i.Claims(ingress, s.IngressClasses) }):
			c.Own = append(c.Own, ingress)
		case MeantFor(s, known, ingress) != nil:
			c.Misaddressed = append(c.Misaddressed, ingress)
		default:
			c.Others = append(c.Others, ingress)
		}
	}
	return c
}

// OwnsClass reports whether an IngressClass is one of AGIC's.
func (c Claims) OwnsClass(class snapshot.IngressClass) bool { return ownsClass(c.installs, class) }

func ownsClass(installs []*Install, class snapshot.IngressClass) bool {
	return class.Controller == DefaultController || slices.ContainsFunc(installs, func(i *Install) bool { return i.Controller == class.Controller })
}

// MeantFor returns the AGIC that an Ingress which none takes looks written for, or nil.
// One that watches its namespace comes first.
func MeantFor(s *snapshot.Snapshot, installs []*Install, ingress *snapshot.Ingress) *Install {
	name := ingress.Class()
	class, exists := lists.First(s.IngressClasses.Value, func(c snapshot.IngressClass) bool { return c.Name == name })
	if exists && !ownsClass(installs, class) && name != DefaultClass {
		return nil
	}
	var meant *Install
	for _, install := range installs {
		resembles := text.Nearest(name, []string{install.Controller, install.ClassName}) != "" || class.Controller == install.Controller
		if name == "" {
			resembles = install.wasServing(s, ingress)
		}
		if resembles && (meant == nil || !meant.Watches(ingress.Namespace)) {
			meant = install
		}
	}
	return meant
}

// wasServing reports whether an Ingress with no class has the gateway's address, or no address and AGIC's annotations.
func (i *Install) wasServing(s *snapshot.Snapshot, ingress *snapshot.Ingress) bool {
	if len(ingress.Addresses) == 0 {
		return slices.ContainsFunc(slices.Collect(maps.Keys(ingress.Annotations)), func(key string) bool { return strings.HasPrefix(key, AnnotationPrefix) })
	}
	if !i.AppGateway(s).OK() { // the address is the gateway's unless a Service has it
		return !slices.ContainsFunc(s.LoadBalancers.Value, func(service *snapshot.Service) bool { return slices.Contains(service.Addresses, ingress.Addresses[0]) })
	}
	return slices.Contains(ingress.Addresses, i.Address(s, false)) || slices.Contains(ingress.Addresses, i.Address(s, true))
}

// Address is the gateway's private or public address, or "".
func (i *Install) Address(s *snapshot.Snapshot, private bool) string {
	gateway := i.AppGateway(s)
	if !gateway.OK() {
		return ""
	}
	frontend, _ := gateway.Value.Frontend(private)
	if ip := s.PublicIPs.At(frontend.PublicIP.ID); ip.OK() {
		return ip.Value.Address
	}
	return frontend.PrivateIP
}

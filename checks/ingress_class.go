package checks

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

var ingressClassUnclaimed = &Check{Doc{
	ID: "ingress-class-unclaimed", Hop: Ingress, Title: "Every Ingress has a controller",
	Reads: "Each Ingress's class, the IngressClasses, and each AGIC's class and watched namespaces.",
	Means: "No controller claims an Ingress, and nothing says so. AGIC's annotation is spelt with a slash and its class with a dash, and the two are often swapped.",
	Fix:   "Patches the class (disruptive: the Ingress goes live).",
}, func(p *Pass) {
	for _, ingress := range p.ingresses(func(*snapshot.Ingress) bool { return true }) {
		claimed := slices.ContainsFunc(p.all, func(s *agic.Site) bool { return s.Claims(ingress, p.IngressClasses) })
		if claimed || aks.Routed(&p.Kube, ingress) || p.forAGIC(ingress) {
			continue
		}
		if p.unknown(cmp.Or(p.Controllers.Why(), p.IngressClasses.Why())) || slices.ContainsFunc(p.all, func(s *agic.Site) bool { return p.unknown(s.Unknown) }) {
			continue
		}
		f := Finding{Subject: onIngress(ingress), Severity: Warning, Hosts: ingress.Hosts(), Summary: "No controller claims Ingress " + ingress.Key.String(),
			Evidence: []string{classOf(ingress)}}
		known := names(p.IngressClasses.Value, func(c snapshot.IngressClass) string { return c.Name })
		switch site := p.meantFor(ingress); {
		case site != nil && (ingress.Class() != "" || !p.servedElsewhere(ingress, site)):
			p.report(p.reclass(f, ingress, site))
		case slices.Contains(known, ingress.Class()) || len(ingress.Addresses) > 0 || p.recent(ingress.Created, 2*time.Minute):
		case ingress.Class() == "" && slices.ContainsFunc(p.IngressClasses.Value, func(c snapshot.IngressClass) bool { return c.Default && !p.isAGICClass(c) }):
		default:
			f.Evidence = append(f.Evidence, "it has no address", "the cluster's classes are: "+cmp.Or(brief(known), "none"))
			f.Advice = "Set spec.ingressClassName to a class that exists." + text.Suggest(ingress.Class(), known)
			p.report(f)
		}
	}
}}

// servedElsewhere reports whether an Ingress has an address that is not a gateway's.
func (p *Pass) servedElsewhere(ingress *snapshot.Ingress, site *agic.Site) bool {
	return slices.ContainsFunc(ingress.Addresses, func(address string) bool {
		return address != site.Address(p.Snapshot, false) && address != site.Address(p.Snapshot, true)
	})
}

func classOf(ingress *snapshot.Ingress) string {
	switch annotation := ingress.Annotations[snapshot.ClassAnnotation]; {
	case annotation != "":
		return fmt.Sprintf("its annotation %s is %q, and wins over ingressClassName", snapshot.ClassAnnotation, annotation)
	case ingress.ClassName != "":
		return fmt.Sprintf("its ingressClassName is %q", ingress.ClassName)
	}
	return "it names no class"
}

func (p *Pass) isAGICClass(class snapshot.IngressClass) bool {
	return slices.ContainsFunc(p.all, func(s *agic.Site) bool { return s.Controller == class.Controller })
}

// meantFor is the AGIC that an unclaimed Ingress looks written for, one that watches its namespace first.
func (p *Pass) meantFor(ingress *snapshot.Ingress) *agic.Site {
	class := ingress.Class()
	annotated := slices.ContainsFunc(slices.Collect(maps.Keys(ingress.Annotations)), func(key string) bool { return strings.HasPrefix(key, agic.AnnotationPrefix) })
	var controller string
	if i := slices.IndexFunc(p.IngressClasses.Value, func(c snapshot.IngressClass) bool { return c.Name == class }); i >= 0 {
		controller = p.IngressClasses.Value[i].Controller
		if !p.isAGICClass(p.IngressClasses.Value[i]) && class != agic.DefaultClass {
			return nil
		}
	}
	var meant *agic.Site
	for _, site := range p.all {
		resembles := text.Nearest(class, []string{site.Controller, site.ClassName}) != "" || controller == site.Controller || class == "" && annotated
		if resembles && (meant == nil || !meant.Watches(ingress.Namespace)) {
			meant = site
		}
	}
	return meant
}

func (p *Pass) reclass(f Finding, ingress *snapshot.Ingress, site *agic.Site) Finding {
	f.Site, f.Severity, f.claims = site, Error, []*snapshot.Ingress{ingress}
	if !site.Watches(ingress.Namespace) {
		f.Evidence = append(f.Evidence, fmt.Sprintf("AGIC %s watches only %s", site.Key, brief(site.Namespaces)))
		f.Advice = "Add " + ingress.Namespace + " to the namespaces that AGIC watches, or move the Ingress."
		return f
	}
	byName := &snapshot.Ingress{Meta: snapshot.Meta{Key: ingress.Key}, ClassName: site.ClassName}
	takes := fmt.Sprintf("AGIC takes the annotation %s: %s", snapshot.ClassAnnotation, site.Controller)
	f.Fix = fixes.Annotate(kube.Ingresses, ingress.Meta, snapshot.ClassAnnotation, site.Controller)
	if site.Claims(byName, p.IngressClasses) {
		takes += ", or ingressClassName: " + site.ClassName
		if ingress.ClassName != "" || ingress.Class() == "" {
			f.Fix = fixes.SetClassName(ingress, site.ClassName)
		}
	}
	f.Evidence = append(f.Evidence, takes)
	f.Fix.Disrupts("The gateway then serves " + cmp.Or(brief(f.Hosts), "this Ingress") + ".").Named = true
	return f
}

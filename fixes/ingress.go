package fixes

import (
	"cmp"
	"fmt"

	networkingv1 "k8s.io/api/networking/v1"
	"k8s.io/apimachinery/pkg/util/intstr"

	"aksdoctor/internal/kube"
	"aksdoctor/internal/snapshot"
)

// SetBackend plans to replace a backend wherever an Ingress names it. It is nil if the Ingress has one that is no Service.
func SetBackend(ingress *snapshot.Ingress, from, to snapshot.Backend) *Plan {
	isWhole := true
	backend := func(own, instead snapshot.Backend) networkingv1.IngressBackend {
		if isWhole = isWhole && own.Service != ""; own == from {
			own = instead
		}
		port := intstr.Parse(own.Port)
		return networkingv1.IngressBackend{Service: &networkingv1.IngressServiceBackend{
			Name: own.Service, Port: networkingv1.ServiceBackendPort{Name: port.StrVal, Number: port.IntVal}}}
	}
	// A merge patch replaces a list whole, so every rule is written out.
	rules := func(instead snapshot.Backend) (all []networkingv1.IngressRule) {
		for _, rule := range ingress.Rules {
			own := networkingv1.IngressRule{Host: rule.Host}
			for _, path := range rule.Paths {
				own.HTTP = cmp.Or(own.HTTP, &networkingv1.HTTPIngressRuleValue{})
				own.HTTP.Paths = append(own.HTTP.Paths, networkingv1.HTTPIngressPath{Path: path.Path, PathType: &path.Type, Backend: backend(path.Backend, instead)})
			}
			all = append(all, own)
		}
		return all
	}
	edit := Edit{Path: []string{"spec", "rules"}, From: Value(rules(from)), To: Value(rules(to))}
	if !isWhole || ingress.Default != nil && *ingress.Default == from {
		return nil
	}
	plan := patch(fmt.Sprintf("Send Ingress %s to %s, and not %s", ingress.Key, to, from), kube.Ingresses, ingress.Meta, edit)
	plan.Named, plan.Lasting.Helm = true, asYAML(map[string]any{"backend": backend(from, to)})
	return plan.Disrupts("Its requests then reach " + to.String() + ", which is a guess at what was meant.")
}

// RenameAnnotation plans to move a value to the key that was meant.
func RenameAnnotation(kind kube.Kind, object snapshot.Meta, from, to string) *Plan {
	value := object.Annotations[from]
	plan := patch(fmt.Sprintf("Rename %s to %s on %s", from, to, kind.Named(object.Namespace, object.Name)), kind, object,
		annotation(object, from, ""), annotation(object, to, value))
	plan.Named, plan.Lasting.Helm = true, AnnotationYAML(to, value)
	return plan.Disrupts("The annotation then takes effect, which changes how requests are served.")
}

package collect

import (
	"cmp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/kubeclient"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

func (r *round) readIngresses() {
	parallel(func() {
		ingresses, partial := listAnywhere(r, kubeclient.Query{Ref: kube.Ingresses.In("")}, snapshot.NewIngress)
		slices.SortFunc(ingresses.Value, func(a, b *snapshot.Ingress) int { return a.Compare(b.Key) })
		r.update(func(s *snapshot.Snapshot) { s.Ingresses, s.Partial = ingresses, cmp.Or(partial, s.Partial) })
	}, func() {
		classes := listed(list(r, kubeclient.Query{Ref: kube.IngressClasses.In("")}, snapshot.NewIngressClass))
		slices.SortFunc(classes.Value, func(a, b snapshot.IngressClass) int { return cmp.Compare(a.Name, b.Name) })
		r.update(func(s *snapshot.Snapshot) { s.IngressClasses = classes })
	}, func() {
		nginx := listCustom[snapshot.NginxController](r, kube.NginxControllers.In(""))
		for i, controller := range nginx.Value {
			for j, condition := range controller.Status.Conditions {
				controller.Status.Conditions[j].Message = text.Redact(condition.Message)
			}
			nginx.Value[i].Annotations = map[string]string{snapshot.IgnoreAnnotation: controller.Annotations[snapshot.IgnoreAnnotation]}
		}
		r.update(func(s *snapshot.Snapshot) { s.Nginx = nginx })
	})
}

func (r *round) readBalancers() {
	// A field selector for the type needs Kubernetes 1.31. Looking at the bytes works everywhere.
	query := kubeclient.Query{Ref: kube.Services.In(""), Keep: func(item kubeclient.Item) bool { return item.Holds(string(corev1.ServiceTypeLoadBalancer)) }}
	services, partial := listAnywhere(r, query, snapshot.NewService)
	services.Value = slices.DeleteFunc(services.Value, func(s *snapshot.Service) bool { return s.Type != corev1.ServiceTypeLoadBalancer })
	slices.SortFunc(services.Value, func(a, b *snapshot.Service) int { return a.Compare(b.Key) })
	r.update(func(s *snapshot.Snapshot) { s.LoadBalancers, s.Partial = services, cmp.Or(s.Partial, partial) })
}

// readTargets reads the custom resources that AGIC takes routing from, where it uses them.
func (r *round) readTargets() {
	installs := r.installs(false)
	r.ingresses()
	if slices.ContainsFunc(installs, func(i *agic.Install) bool { return i.Shared }) {
		targets := listCustom[snapshot.Target](r, kube.ProhibitedTargets.In(""))
		r.update(func(s *snapshot.Snapshot) { s.Targets = targets })
	}
	if slices.ContainsFunc(r.view().Ingresses.Value, func(i *snapshot.Ingress) bool {
		return agic.Annotations(i.Annotations).Text(agic.RewriteResource) != ""
	}) {
		objects := listCustom[struct{ Metadata snapshot.Key }](r, kube.Rewrites.In(""))
		rewrites := snapshot.Without[[]snapshot.Key](objects)
		for _, object := range objects.Value {
			rewrites.Value = append(rewrites.Value, object.Metadata)
		}
		r.update(func(s *snapshot.Snapshot) { s.Rewrites = rewrites })
	}
}

const mostNamesakes = 10

func (r *round) readSecrets(ingresses []*snapshot.Ingress) {
	var keys []snapshot.Key
	for _, ingress := range ingresses {
		for _, tls := range ingress.TLS {
			if tls.SecretName != "" {
				keys = append(keys, ingress.Sibling(tls.SecretName))
			}
		}
	}
	// Each is read by name: a list would fetch keys that are none of our business, and needs a wider right.
	each(keys, func(key snapshot.Key) {
		fetch(r, &r.snap.Secrets, key.String(), func() (*snapshot.Certificate, error) {
			secret, err := kubeclient.Get[corev1.Secret](r.ctx, r.Kube, kube.Secrets.Named(key.Namespace, key.Name))
			if err != nil {
				return nil, err
			}
			return snapshot.NewCertificate(secret), nil
		})
	})
	s := r.view()
	var missing []string
	for _, key := range keys {
		if s.Secrets.Get(key.String()).Absent() {
			missing = append(missing, key.Name)
		}
	}
	missing = text.Set(missing)
	each(missing[:min(len(missing), mostNamesakes)], func(name string) {
		fetch(r, &r.snap.Namesakes, name, func() ([]string, error) { return r.Kube.NamespacesWith(r.ctx, kube.Secrets, name) })
	})
}

// readServiceEvents reads how the cloud provider has fared with the LoadBalancer Services.
func (r *round) readServiceEvents() {
	r.balancers()
	var namespaces []string
	for _, service := range aks.Balanced(r.view()) {
		namespaces = append(namespaces, service.Namespace)
	}
	each(text.Set(namespaces), func(namespace string) {
		put(r, &r.snap.Events, namespace, listed(list(r, kubeclient.Query{Ref: kube.Events.In(namespace),
			Fields: "involvedObject.kind=Service"}, snapshot.NewEvent)))
	})
}

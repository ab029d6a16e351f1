package aks

import (
	"slices"
	"strings"

	"aksdoctor/internal/snapshot"
)

// App routing's names.
const (
	RoutingNamespace  = "app-routing-system"
	RoutingClass      = "webapprouting.kubernetes.azure.com"
	DefaultController = "default"
	VaultAnnotation   = "kubernetes.azure.com/tls-cert-keyvault-uri"
	// VaultAccountAnnotation names a service account that fetches the certificate, in place of the add-on.
	VaultAccountAnnotation = "kubernetes.azure.com/tls-cert-service-account"
)

// ControllerOf returns the app routing controller that serves an Ingress.
func ControllerOf(kube *snapshot.Kube, ingress *snapshot.Ingress) (snapshot.NginxController, bool) {
	for _, controller := range kube.Nginx.Value {
		if controller.Spec.Class != "" && controller.Spec.Class == ingress.Class() {
			return controller, true
		}
	}
	return snapshot.NginxController{}, false
}

// Routed reports whether an Ingress is app routing's, even if its controller is gone or unreadable.
func Routed(kube *snapshot.Kube, ingress *snapshot.Ingress) bool {
	_, served := ControllerOf(kube, ingress)
	return served || ingress.Class() == RoutingClass || slices.ContainsFunc(kube.IngressClasses.Value, func(c snapshot.IngressClass) bool {
		return c.Name == ingress.Class() && strings.HasPrefix(c.Controller, RoutingClass+"/")
	})
}

// RoutedIngresses lists app routing's Ingresses, oldest first, which is the order in which NGINX prefers them.
func RoutedIngresses(kube *snapshot.Kube) []*snapshot.Ingress {
	routed := slices.DeleteFunc(slices.Clone(kube.Ingresses.Value), func(i *snapshot.Ingress) bool { return !Routed(kube, i) })
	slices.SortStableFunc(routed, func(a, b *snapshot.Ingress) int { return a.Created.Compare(b.Created) })
	return routed
}

// VaultSecret names the Secret to which app routing copies an Ingress's Key Vault certificate.
func VaultSecret(ingress *snapshot.Ingress) string { return "keyvault-" + ingress.Name }

// ControllerService is the LoadBalancer Service in front of a controller.
func ControllerService(kube *snapshot.Kube, controller snapshot.NginxController) snapshot.Read[*snapshot.Service] {
	if !kube.LoadBalancers.OK() {
		return snapshot.Without[*snapshot.Service](kube.LoadBalancers)
	}
	for _, service := range kube.LoadBalancers.Value {
		if slices.Contains(controller.Status.Resources, snapshot.ManagedResource{Key: service.Key, Kind: "Service"}) ||
			controller.Name == DefaultController && service.Key == (snapshot.Key{Namespace: RoutingNamespace, Name: "nginx"}) {
			return snapshot.Found(service)
		}
	}
	if kube.Partial != "" {
		return snapshot.Failed[*snapshot.Service](kube.Partial)
	}
	return snapshot.Missing[*snapshot.Service]()
}

// RoutingSecrets lists the certificates that app routing's own identity takes from Key Vault.
func RoutingSecrets(kube *snapshot.Kube) []VaultSecretRef {
	var secrets []VaultSecretRef
	add := func(address, askedBy string) {
		if secret := ParseVaultURI(address); secret.Vault != "" {
			secret.AskedBy = askedBy
			secrets = append(secrets, secret)
		}
	}
	for _, ingress := range RoutedIngresses(kube) {
		if ingress.Annotations[VaultAccountAnnotation] == "" {
			add(ingress.Annotations[VaultAnnotation], "Ingress "+ingress.Key.String())
		}
	}
	for _, controller := range kube.Nginx.Value {
		add(controller.Spec.Certificate.VaultURI, "NginxIngressController "+controller.Name)
	}
	return secrets
}

package checks

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"aksdoctor/internal/kube"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

const expiryNotice = 14 * 24 * time.Hour

var ingressTLSInvalid = &Check{Doc{
	ID: "ingress-tls-invalid", Hop: Ingress, Title: "Every Ingress's certificates are valid",
	Reads: "The TLS Secrets that Ingresses name, one by one. A key is checked against its certificate, and then dropped.",
	Means: "A Secret is absent, malformed, for another host, expired or within 14 days of it. Without a usable Secret AGIC silently serves plain HTTP. With a Key Vault certificate, app routing's Secret must be called keyvault-<Ingress name>.",
	Fix:   "Advice.",
}, func(p *Pass) {
	for _, ingress := range p.ingresses(func(i *snapshot.Ingress) bool {
		return (len(i.TLS) > 0 || i.Annotations[aks.VaultAnnotation] != "") && (p.forAGIC(i) || aks.Routed(&p.Kube, i))
	}) {
		if p.misnamedVaultSecret(ingress) {
			continue
		}
		for _, tls := range ingress.TLS {
			if f := p.secretFault(ingress, tls); f.Summary != "" {
				p.report(f)
			}
		}
		if p.forAGIC(ingress) && !agic.Preinstalled(ingress) {
			p.unlistedHosts(ingress)
		}
	}
}}

func (p *Pass) misnamedVaultSecret(ingress *snapshot.Ingress) bool {
	wanted := aks.VaultSecret(ingress)
	given := names(ingress.TLS, func(tls networkingv1.IngressTLS) string { return tls.SecretName })
	managed := ingress.Annotations["kubernetes.azure.com/tls-cert-keyvault-managed"] == "true" // app routing then writes spec.tls itself
	if ingress.Annotations[aks.VaultAnnotation] == "" || p.forAGIC(ingress) || managed || slices.Contains(given, wanted) {
		return false
	}
	p.report(Finding{Subject: onIngress(ingress), Severity: Error, Hosts: ingress.Hosts(), Ports: []int32{443},
		Summary:  fmt.Sprintf("Ingress %s must name Secret %s to get its Key Vault certificate", ingress.Key, wanted),
		Evidence: []string{"its secretName is " + cmp.Or(brief(given), "not set"), "app routing copies the certificate to " + wanted + " and nowhere else"},
		Advice:   "Set spec.tls[].secretName.", Snippet: "secretName: " + wanted + "\n"})
	return true
}

func (p *Pass) secretFault(ingress *snapshot.Ingress, tls networkingv1.IngressTLS) Finding {
	key := ingress.Sibling(tls.SecretName)
	secret := p.Secrets.Get(key.String())
	if tls.SecretName == "" || p.unknown(secret.Why()) {
		return Finding{}
	}
	hosts := slices.DeleteFunc(ingress.Hosts(), func(host string) bool { return len(tls.Hosts) > 0 && !slices.Contains(tls.Hosts, host) })
	f := Finding{Subject: onIngress(ingress), Detail: tls.SecretName, Severity: Error, Hosts: hosts, Ports: []int32{443},
		Advice:  "Put a certificate for " + cmp.Or(brief(hosts), "the Ingress's hosts") + " in the Secret.",
		Snippet: text.Kubectl(p.Context, "create", "secret", "tls", key.Name, "-n", key.Namespace, "--cert", "tls.crt", "--key", "tls.key")}
	if secret.Absent() {
		return p.secretAbsent(f, ingress, key)
	}
	certificate := secret.Value
	f.Resource = kube.Secrets.Named(key.Namespace, key.Name).String() // many Ingresses can share it
	uncovered := slices.DeleteFunc(slices.Clone(hosts), certificate.Covers)
	left := certificate.NotAfter.Sub(p.TakenAt)
	f.Evidence = []string{fmt.Sprintf("it is for %s, until %s", cmp.Or(brief(certificate.Names), "no DNS name"), certificate.NotAfter.Format(time.RFC3339))}
	switch name := "The certificate in Secret " + key.String(); {
	case certificate.Malformed != "":
		f.Summary, f.Evidence = "Secret "+key.String()+" is not a usable certificate", []string{certificate.Malformed}
	case certificate.Type != corev1.SecretTypeTLS && p.forAGIC(ingress):
		f.Summary = fmt.Sprintf("Secret %s has type %s, and AGIC takes only %s", key, certificate.Type, corev1.SecretTypeTLS)
	case left <= 0:
		f.Summary = name + " expired " + text.Span(-left) + " ago"
	case certificate.NotBefore.After(p.TakenAt.Add(time.Hour)):
		f.Summary = name + " is not valid until " + certificate.NotBefore.Format(time.RFC3339)
	case len(uncovered) > 0:
		f.Summary, f.Hosts, f.Subject = name+" is not for "+brief(uncovered), uncovered, onIngress(ingress)
	case left < expiryNotice:
		f.Summary, f.Severity, f.Advice, f.Snippet = name+" expires in "+text.Span(left), Warning, "Renew it.", ""
	}
	return f
}

func (p *Pass) secretAbsent(f Finding, ingress *snapshot.Ingress, key snapshot.Key) Finding {
	f.Summary = fmt.Sprintf("Ingress %s names Secret %q, which does not exist", ingress.Key, key.Name)
	if elsewhere := p.Namesakes.Get(key.Name).Value; len(elsewhere) > 0 {
		f.Evidence = []string{"a Secret of that name is in " + brief(elsewhere) + ", but an Ingress can use only its own namespace's"}
	}
	issued := ingress.Annotations["cert-manager.io/issuer"]+ingress.Annotations["cert-manager.io/cluster-issuer"] != ""
	fromVault := ingress.Annotations[aks.VaultAnnotation] != ""
	switch {
	case p.forAGIC(ingress) && agic.Preinstalled(ingress):
		return Finding{}
	case (issued || fromVault) && p.recent(ingress.Changed, 15*time.Minute):
		return f.pending("The certificate for Ingress " + ingress.Key.String() + " is on its way")
	case issued:
		f.Advice, f.Snippet = "cert-manager has not issued it. See why.", text.Kubectl(p.Context, "describe", "certificate", key.Name, "-n", key.Namespace)
	case fromVault:
		f.Advice, f.Snippet, f.because = "App routing has not copied it from Key Vault. Check the certificate's address, and that the Key Vault provider add-on is on.", "", []effect{vaultDenied}
	case p.forAGIC(ingress):
		f.Evidence = append(f.Evidence, "without it AGIC makes no HTTPS listener, and serves plain HTTP")
	}
	return f
}

// unlistedHosts finds hosts that were meant to have HTTPS, and that AGIC's exact match of tls.hosts leaves without.
func (p *Pass) unlistedHosts(ingress *snapshot.Ingress) {
	var listed []string
	for _, tls := range ingress.TLS {
		if len(tls.Hosts) == 0 || slices.Contains(tls.Hosts, "") {
			return
		}
		listed = append(listed, tls.Hosts...)
	}
	listed = text.Set(listed)
	plain, spare := without(ingress.Hosts(), listed), without(listed, ingress.Hosts())
	if len(listed) > 0 && len(plain) > 0 && (len(spare) > 0 || agic.Annotations(ingress.Annotations).Bool(agic.SSLRedirect)) {
		p.report(Finding{Subject: onIngress(ingress), Detail: "tls.hosts", Severity: Error, Hosts: plain, Ports: []int32{443},
			Summary:  fmt.Sprintf("Ingress %s serves %s as plain HTTP only", ingress.Key, brief(plain)),
			Evidence: []string{"tls.hosts has " + brief(listed) + "; AGIC wants each rule's host there exactly, and a wildcard does not count"},
			Advice:   "Add " + brief(plain) + " to spec.tls[].hosts."})
	}
}

package checks

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

var gatewayKeyVaultAccess = &Check{Doc{
	ID: "gateway-keyvault-access", Hop: Gateway, Title: "The gateway can read its Key Vault certificates",
	Reads: "The gateway's certificates and identity, and each vault's roles or access policies. A role on one secret covers that secret only.",
	Means: "The gateway's own identity, not AGIC's, cannot read a certificate. The gateway disables that listener, and every write fails.",
	Fix:   "Advice, with the command.",
}, func(p *Pass) {
	for _, site := range p.sitesWhere(func(s *agic.Site) bool {
		return !p.unknown(s.Gateway.Why()) && s.Gateway.OK() && len(aks.GatewaySecrets(s.Gateway.Value)) > 0
	}) {
		gateway := site.Gateway.Value
		failing := gateway.State == arm.Failed || decode(site.Write.Problem).kind == vaultRefusal
		for name, secrets := range group(aks.GatewaySecrets(gateway), func(s aks.VaultSecretRef) string { return s.Vault }) {
			f := Finding{Evidence: []string{"the gateway has no managed identity"},
				Advice: "Give the gateway a user-assigned identity that has Key Vault Secrets User on its certificates."}
			if len(gateway.Identity.UserAssigned) > 0 {
				f, secrets = p.vaultFault(gateway.Identity.ObjectID(), aks.Subscriptions(gateway.ID, p.NodeGroup), secrets, failing)
			}
			if len(secrets) == 0 {
				continue
			}
			var certificates []string
			for _, certificate := range gateway.Certificates {
				if slices.Contains(secrets, aks.ParseVaultURI(certificate.Props.VaultSecret)) {
					certificates = append(certificates, certificate.Name)
				}
			}
			f.Subject, f.Site, f.Detail, f.Severity, f.Fix = onAzure(gateway.ID), site, name, Error, nil
			f.Summary = fmt.Sprintf("Gateway %s cannot read %s in Key Vault %s", gateway.Name, brief(certificates), name)
			f.causes = append(refuses(site, vaultRefusal), gatewayFails(site), frozen(site))
			for _, listener := range site.Live {
				if slices.Contains(certificates, listener.Certificate) {
					f.Hosts, f.Ports = append(f.Hosts, listener.Hosts...), append(f.Ports, listener.Port)
				}
			}
			p.report(f)
		}
	}
}}

// vaultFault returns the secrets of one vault that a principal may not fetch, and the finding that says so.
func (p *Pass) vaultFault(principal string, subscriptions []arm.ID, secrets []aks.VaultSecretRef, failing bool) (f Finding, refused []aks.VaultSecretRef) {
	vault, ok := have(p, aks.FindVault(p.Snapshot, subscriptions, secrets[0].Vault))
	if !ok {
		return Finding{}, nil
	}
	missing := gaps{principal: principal}
	for _, secret := range secrets {
		if p.isGap(&missing, secret.Need(vault), aks.VaultAccess(p.Snapshot, principal, vault, secret, failing)) {
			refused = append(refused, secret)
		}
	}
	if len(refused) == 0 {
		return Finding{}, nil
	}

	f = missing.finding("App routing", fixes.Holder{Label: "certificates"})
	f.Subject, f.Summary = onAzure(vault.ID), f.Summary+" in "+vault.ID.Label()
	switch {
	case !vault.RBAC:
		f.Fix, f.Advice = nil, "Let the identity read the vault's secrets. An access policy cannot be narrowed to one of them."
		f.Snippet = text.Command("az", "keyvault", "set-policy", "--subscription", vault.ID.Subscription(), "--name", vault.Name,
			"--object-id", principal, "--secret-permissions", "get")
	case f.Fix != nil:
		f.Advice, f.Snippet = "Let the identity read those secrets.", strings.Join(f.Fix.Commands(), "\n")
	}
	return f, refused
}

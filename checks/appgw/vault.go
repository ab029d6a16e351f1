package appgw

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/network"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// KeyVaultAccess checks that the gateway can read its Key Vault certificates.
var KeyVaultAccess = checks.New(checks.Doc{
	ID: "gateway-keyvault-access", Hop: checks.AppGateway, Title: "The gateway can read its Key Vault certificates",
	Reads: "The gateway's certificates and identity, and each vault's firewall, and its roles or access policies. A role on one secret covers that secret only.",
	Means: "The gateway's own identity, not AGIC's, cannot read a certificate. The gateway disables that listener, and every write fails.",
	Fix:   "Advice, with the command.",
}, checks.ForEach(traffic.AtCertificate, usingVaults, func(p *checks.Pass, instance *agic.Instance) {
	gateway := instance.AppGateway.Value
	failing := gateway.State == arm.Failed || Decode(instance.Write.Problem).Kind == VaultRefusal
	for name, secrets := range lists.Group(aks.GatewaySecrets(gateway), func(s aks.VaultSecretRef) string { return s.Vault }) {
		f := checks.Finding{Evidence: []string{"the gateway has no managed identity"},
			Advice: "Give the gateway a user-assigned identity that has Key Vault Secrets User on its certificates."}
		if len(gateway.Identity.UserAssigned) > 0 {
			f, secrets = vaultFault(p, instance, secrets, failing)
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
		f.Subject, f.Door, f.Detail, f.Severity, f.Fix = checks.OnAzure(gateway.ID), instance.Door, name, checks.Error, nil
		f.Summary = fmt.Sprintf("Gateway %s cannot read %s in Key Vault %s", gateway.Name, text.Brief(certificates), name)
		f.Causes = append(Refuses(instance, VaultRefusal), ProvisioningFails(instance), Frozen(instance))
		for _, listener := range instance.Live {
			if slices.Contains(certificates, listener.Certificate) {
				f.Hosts, f.Ports = append(f.Hosts, listener.Hosts...), append(f.Ports, listener.Port)
			}
		}
		p.Report(f)
	}
}))

var usingVaults = Gateways.Where(func(_ *checks.Pass, i *agic.Instance) bool { return len(aks.GatewaySecrets(i.AppGateway.Value)) > 0 })

// vaultFault returns the secrets of one vault that the gateway cannot fetch, and the finding that says why.
func vaultFault(p *checks.Pass, instance *agic.Instance, secrets []aks.VaultSecretRef, failing bool) (checks.Finding, []aks.VaultSecretRef) {
	gateway := instance.AppGateway.Value
	subscriptions := aks.Subscriptions(gateway.ID, p.NodeGroup)
	vault := aks.FindVault(p.Snapshot, subscriptions, secrets[0].Vault)
	if !vault.OK() || admits(vault.Value, gateway.Subnet(), instance.Address(p.Snapshot, false)) {
		return checks.VaultFault(p, gateway.Identity.ObjectID(), subscriptions, secrets, failing)
	}
	id := vault.Value.ID
	return checks.Finding{
		Evidence: []string{"the firewall of " + id.Label() + " admits neither trusted services nor " + gateway.Subnet().Label() + ", and it has no private endpoint"},
		Advice:   "Let trusted services pass the vault's firewall. The gateway is one, through its managed identity.",
		Snippet:  text.Command("az", "keyvault", "update", "--subscription", id.Subscription(), "--resource-group", id.Group(), "--name", id.Name(), "--bypass", "AzureServices"),
	}, secrets
}

// admits reports whether a vault's firewall may let a gateway in.
func admits(vault arm.Vault, subnet arm.ID, address string) bool {
	firewall := vault.Firewall
	isPrivate := strings.EqualFold(vault.PublicAccess, "Disabled")
	isListed := arm.Has(arm.IDs(firewall.Subnets), subnet) ||
		slices.ContainsFunc(firewall.Addresses, func(rule arm.Word) bool { return network.Covers(network.IPv4(rule.Value), network.IPv4(address)) })
	isOpen := !isPrivate && (!strings.EqualFold(firewall.Default, "Deny") || isListed)
	return isOpen || !strings.EqualFold(firewall.Bypass, "None") || len(vault.PrivateEndpoints) > 0
}

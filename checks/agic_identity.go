package checks

import (
	"fmt"
	"slices"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

var agicIdentityBroken = &Check{Doc{
	ID: "agic-identity-broken", Hop: AGIC, Title: "AGIC can sign in to Azure",
	Reads: "AGIC's pod label, service account and log, the cluster's OIDC issuer, and the identity's federated credentials.",
	Means: "AGIC cannot get an Azure token. With workload identity, the label, client ID, issuer, subject and audience must all agree.",
	Fix:   "Advice, with the right subject and the command.",
}, func(p *Pass) {
	for _, site := range p.sitesWhere(func(s *agic.Site) bool { return s.Deployment.OK() && !p.unknown(s.Unknown) }) {
		pod, _ := site.Deployment.Value.Pod()
		complaint := agic.SignInError(site.Deployment.Value)
		works := pod.Ready && complaint == ""
		var f Finding
		if site.UsesWorkloadIdentity() {
			f = p.workloadIdentityFault(site, works)
		}
		if f.Summary == "" && complaint != "" && (!pod.Ready || site.Write.Refused) {
			f = Finding{Summary: "AGIC cannot get an Azure token",
				Advice: "Check that identity " + site.WantedClientID() + " exists, and is assigned to the nodes or federated with AGIC's service account."}
			if site.Addon {
				f.Advice, f.Snippet = p.reconcileAddon()
			}
		}
		if f.Summary == "" {
			continue
		}
		f.Subject, f.Site, f.Severity, f.Hosts = onAGIC(site), site, errorIf(!works), site.Hosts()
		f.Evidence = append(f.Evidence, quoted("AGIC's log", complaint))
		if !works {
			f.causes = append(refuses(site, signInRefusal), cannotStart(site))
		}
		p.report(f)
	}
}}

const audience = "api://AzureADTokenExchange"

func (p *Pass) workloadIdentityFault(site *agic.Site, works bool) Finding {
	c := site.Deployment.Value
	if label := c.PodLabels[agic.WorkloadIdentityLabel]; label != "true" {
		if works { // so it signs in some other way
			return Finding{}
		}
		return Finding{Summary: "AGIC's pod is not labelled for workload identity",
			Evidence: []string{fmt.Sprintf(`label %s is %q, and must be "true"`, agic.WorkloadIdentityLabel, label)},
			Advice:   "Set these Helm values.", Snippet: "armAuth:\n  type: workloadIdentity\n"}
	}
	if site.WantedClientID() == "" && !p.unknown(c.AccountClientID.Why()) {
		return Finding{Summary: "AGIC's service account names no client ID",
			Evidence: []string{"service account " + c.ServiceAccount + " lacks the annotation azure.workload.identity/client-id"},
			Advice:   "Set the Helm value armAuth.identityClientID to the identity's client ID."}
	}
	cluster, ok := have(p, p.Cluster)
	if !ok {
		return Finding{}
	}
	if cluster.OIDC.Issuer == "" || !cluster.Security.WorkloadIdentity.Enabled && !works {
		return Finding{Summary: "AGIC uses workload identity, which is off on the cluster", Advice: "Turn it on, then restart AGIC.",
			Snippet: fixes.AzAKS(cluster, "update", "--enable-oidc-issuer", "--enable-workload-identity")}
	}
	switch identity := site.Identity(p.Snapshot); {
	case identity.OK():
		return p.federationFault(identity.Value, cluster.OIDC.Issuer, "system:serviceaccount:"+c.Namespace+":"+c.ServiceAccount)
	case identity.Absent() && !works:
		p.unknown(noSuchIdentity(site))
	default:
		p.unknown(identity.Why())
	}
	return Finding{}
}

func (p *Pass) federationFault(identity arm.Identity, issuer, subject string) Finding {
	federations, ok := have(p, p.Federations.At(identity.ID))
	if !ok {
		return Finding{}
	}
	evidence := []string{fmt.Sprintf("AGIC presents subject %s from issuer %s", subject, issuer)}
	for _, trust := range federations {
		switch {
		case trust.Subject != subject:
			evidence = append(evidence, fmt.Sprintf("credential %s has subject %q", trust.Name, trust.Subject))
		case trust.Issuer != issuer:
			evidence = append(evidence, fmt.Sprintf("credential %s has issuer %q", trust.Name, trust.Issuer))
		case !slices.Contains(trust.Audiences, audience):
			evidence = append(evidence, fmt.Sprintf("credential %s has audiences %q, not %s", trust.Name, trust.Audiences, audience))
		default:
			return Finding{}
		}
	}
	return Finding{Summary: "Identity " + identity.ID.Name() + " does not trust AGIC's service account", Evidence: capped(evidence),
		Advice: "Add a federated credential for " + subject + ".",
		Snippet: text.Command("az", "identity", "federated-credential", "create", "--name", "agic-"+p.Cluster.Value.Name, "--identity-name", identity.ID.Name(),
			"--resource-group", identity.ID.Group(), "--subscription", identity.ID.Subscription(), "--issuer", issuer, "--subject", subject, "--audiences", audience)}
}

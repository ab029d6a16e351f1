package controller

import (
	"fmt"
	"slices"

	"aksdoctor/checks"
	"aksdoctor/checks/appgw"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// AGICIdentityBroken checks that AGIC can sign in to Azure.
var AGICIdentityBroken = checks.New(checks.Doc{
	ID: "agic-identity-broken", Hop: checks.AGIC, Title: "AGIC can sign in to Azure",
	Reads: "AGIC's pod label, service account and log, the cluster's OIDC issuer, and the identity's federated credentials.",
	Means: "AGIC cannot get an Azure token. With workload identity, the label, client ID, issuer, subject and audience must all agree.",
	Fix:   "Advice, with the right subject and the command.",
}, checks.ForEach(traffic.AtSync, appgw.Configured, func(p *checks.Pass, instance *agic.Instance) {
	pod, _ := instance.Deployment.Value.Pod()
	complaint := agic.SignInError(instance.Deployment.Value)
	works := pod.Ready && complaint == ""
	var f checks.Finding
	if instance.UsesWorkloadIdentity() {
		f = workloadIdentityFault(p, instance, works)
	}
	if f.Summary == "" && complaint != "" && (!pod.Ready || instance.Write.Refused) {
		f = checks.Finding{Summary: "AGIC cannot get an Azure token",
			Advice: "Check that identity " + instance.WantedClientID() + " exists, and is assigned to the nodes or federated with AGIC's service account."}
		if instance.Addon {
			f.Advice, f.Snippet = reconcileAddon(p)
		}
	}
	if f.Summary == "" {
		return
	}
	f.Subject, f.Door, f.Severity, f.Hosts = appgw.OnAGIC(instance), instance.Door, checks.ErrorIf(!works), instance.Hosts()
	f.Evidence = append(f.Evidence, text.Quoted("AGIC's log", complaint))
	if !works {
		f.Causes = append(appgw.Refuses(instance, appgw.SignInRefusal), appgw.CannotStart(instance))
	}
	p.Report(f)
}))

const audience = "api://AzureADTokenExchange"

func workloadIdentityFault(p *checks.Pass, instance *agic.Instance, works bool) checks.Finding {
	c := instance.Deployment.Value
	if label := c.PodLabels[agic.WorkloadIdentityLabel]; label != "true" {
		if works { // so it signs in some other way
			return checks.Finding{}
		}
		return checks.Finding{Summary: "AGIC's pod is not labelled for workload identity",
			Evidence: []string{fmt.Sprintf(`label %s is %q, and must be "true"`, agic.WorkloadIdentityLabel, label)},
			Advice:   "Set these Helm values.", Snippet: "armAuth:\n  type: workloadIdentity\n"}
	}
	if instance.WantedClientID() == "" && !p.Unknown(c.AccountClientID.Why()) {
		return checks.Finding{Summary: "AGIC's service account names no client ID",
			Evidence: []string{"service account " + c.ServiceAccount + " lacks the annotation azure.workload.identity/client-id"},
			Advice:   "Set the Helm value armAuth.identityClientID to the identity's client ID."}
	}
	cluster, ok := checks.Have(p, p.Cluster)
	if !ok {
		return checks.Finding{}
	}
	if cluster.OIDC.Issuer == "" || !cluster.Security.WorkloadIdentity.Enabled && !works {
		return checks.Finding{Summary: "AGIC uses workload identity, which is off on the cluster", Advice: "Turn it on, then restart AGIC.",
			Snippet: fixes.AzAKS(cluster, "update", "--enable-oidc-issuer", "--enable-workload-identity")}
	}
	switch identity := instance.Identity(p.Snapshot); {
	case identity.OK():
		return FederationFault(p, "AGIC", identity.Value, cluster.OIDC.Issuer, "system:serviceaccount:"+c.Namespace+":"+c.ServiceAccount)
	case identity.Absent() && !works:
		p.Unknown(noSuchIdentity(instance))
	default:
		p.Unknown(identity.Why())
	}
	return checks.Finding{}
}

// FederationFault says why an identity does not trust a controller's service account. It has no summary if it does.
func FederationFault(p *checks.Pass, who string, identity arm.Identity, issuer, subject string) checks.Finding {
	federations, ok := checks.Have(p, p.Federations.At(identity.ID))
	if !ok {
		return checks.Finding{}
	}
	evidence := []string{fmt.Sprintf("%s presents subject %s from issuer %s", who, subject, issuer)}
	for _, trust := range federations {
		switch {
		case trust.Subject != subject:
			evidence = append(evidence, fmt.Sprintf("credential %s has subject %q", trust.Name, trust.Subject))
		case trust.Issuer != issuer:
			evidence = append(evidence, fmt.Sprintf("credential %s has issuer %q", trust.Name, trust.Issuer))
		case !slices.Contains(trust.Audiences, audience):
			evidence = append(evidence, fmt.Sprintf("credential %s has audiences %q, not %s", trust.Name, trust.Audiences, audience))
		default:
			return checks.Finding{}
		}
	}
	return checks.Finding{Summary: "Identity " + identity.ID.Name() + " does not trust " + who + "'s service account", Evidence: text.Capped(evidence),
		Advice: "Add a federated credential for " + subject + ".",
		Snippet: text.Command("az", "identity", "federated-credential", "create", "--name", text.If(who == "AGIC", "agic-", "alb-")+p.Cluster.Value.Name, "--identity-name", identity.ID.Name(),
			"--resource-group", identity.ID.Group(), "--subscription", identity.ID.Subscription(), "--issuer", issuer, "--subject", subject, "--audiences", audience)}
}

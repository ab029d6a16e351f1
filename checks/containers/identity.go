package containers

import (
	"cmp"

	"aksdoctor/checks"
	"aksdoctor/checks/controller"
	"aksdoctor/fixes"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agc"
)

// IdentityBroken checks that the ALB controller can sign in to Azure.
var IdentityBroken = checks.New(checks.Doc{
	ID: "agc-identity-broken", Hop: checks.Controller, Title: "The ALB controller can sign in to Azure",
	Reads: "The controller's service account, the cluster's OIDC issuer, and the identity's federated credentials.",
	Means: "The controller cannot get an Azure token, so no change reaches the gateway, and its pods' addresses go stale there.",
	Fix:   "Advice, with the right subject and the command.",
}, checks.ForEach(traffic.AtSync, Bindings, func(p *checks.Pass, b *agc.Binding) {
	plane, ok := checks.Have(p, agc.Controller(p.Snapshot))
	cluster, isRead := checks.Have(p, p.Cluster)
	if !ok || !isRead || p.Unknown(plane.ClientID.Why()) {
		return
	}
	var f checks.Finding
	switch identity := b.Identity(p.Snapshot); {
	case cluster.OIDC.Issuer == "" || !cluster.Security.WorkloadIdentity.Enabled:
		f.Summary, f.Advice = "The ALB controller needs workload identity, which is off on the cluster", "Turn it on, then restart the controller."
		f.Snippet = fixes.AzAKS(cluster, "update", "--enable-oidc-issuer", "--enable-workload-identity")
	case !p.Unknown(identity.Why()):
		subject := "system:serviceaccount:" + plane.Namespace + ":" + plane.ServiceAccount
		f = controller.FederationFault(p, "the ALB controller", identity.Value, cluster.OIDC.Issuer, subject)
	}
	if f.Summary != "" {
		f.Subject, f.Severity = checks.On(kube.Deployments, plane.Meta).ForAll(), checks.Error
		p.Report(checks.HoldingUp(f, b.Door))
	}
}))

// RoleMissing checks that the ALB controller has the Azure roles that it needs.
var RoleMissing = checks.New(checks.Doc{
	ID: "agc-role-missing", Hop: checks.Controller, Title: "The ALB controller has the Azure roles that it needs",
	Reads: "The roles of the controller's identity on the resource, its subnet, and each firewall policy that the cluster names.",
	Means: "The controller may not configure the gateway, or join its subnet or a firewall policy. " +
		"Configuring takes data actions, which Owner and Contributor lack.",
	Fix: "Grants the smallest built-in role at the smallest scope (disruptive: an object in the cluster names that scope).",
}, checks.ForEach(traffic.AtSync, Bindings, func(p *checks.Pass, b *agc.Binding) {
	identity, ok := checks.Have(p, b.Identity(p.Snapshot))
	if !ok {
		return
	}
	p.Unknown(cmp.Or(p.Containers.Firewalls.Why(), b.Association.Why()))
	for _, need := range b.Needs(p.Snapshot) {
		missing := p.MissingRights(identity.PrincipalID, []rbac.Need{need})
		if len(missing.Needs) == 0 {
			continue
		}
		f := missing.Finding("The ALB controller", fixes.Holder{Label: "alb_controller"})
		switch {
		case need.Action == rbac.WriteRouting:
			f.Evidence = append(f.Evidence, "it is a data action of "+need.Role.Name+", which Owner and Contributor lack")
			f = checks.HoldingUp(f, b.Door)
			f.Severity = checks.Error
		case need.Action != rbac.JoinSubnet:
			f.Evidence = append(f.Evidence, "so the firewall policy does not protect the routes")
			f.Causes = append(f.Causes, checks.FaultOf(string(need.Scope)))
		case b.Managed.Name != "" && !b.Association.OK():
			f.Severity, f.Causes = checks.Error, []checks.Effect{SubnetUnfit(b.Door)}
		}
		p.Report(f)
	}
}))

package controller

import (
	"slices"
	"strings"

	"aksdoctor/checks"
	"aksdoctor/checks/appgw"
	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/traffic"
	"aksdoctor/internal/traffic/agic"
)

// AGICRoleMissing checks that AGIC has the Azure roles that it needs.
var AGICRoleMissing = checks.New(checks.Doc{
	ID: "agic-role-missing", Hop: checks.AGIC, Title: "AGIC has the Azure roles that it needs",
	Reads: "AGIC's identity, and its role and deny assignments at the gateway, subnet, public IP and gateway identity.",
	Means: "AGIC's identity lacks an action that its mode needs, so it cannot create or write the gateway. The az CLI grants these roles; Terraform, Bicep and the portal do not.",
	Fix:   "Grants the smallest built-in role at the smallest scope, then restarts AGIC. That is disruptive where only a Helm install's settings or an Ingress name the scope.",
}, checks.ForEach(traffic.AtSync, appgw.Instances, func(p *checks.Pass, instance *agic.Instance) {
	missing := rightsMissingFrom(p, instance)
	if len(missing.Needs) == 0 {
		return
	}
	holder := fixes.Holder{Label: "agic"}
	if instance.Addon {
		holder.Reference = "azurerm_kubernetes_cluster.main." + fixes.AddonObjectID
	}
	if !instance.Addon && !azureTiesToGateway(p, instance, missing) {
		missing.AskedBy("Deployment " + instance.Key.String())
	}
	f := missing.Finding("AGIC", holder)
	f.Door = instance.Door
	if f.Fix != nil {
		f.Fix = appgw.Restart(instance, f.Fix)
	}
	if len(missing.Needs) == 1 && missing.Has(rbac.ReadPublicIP) {
		f.Evidence = append(f.Evidence, "traffic flows, but the Ingresses get no address")
		p.Report(f)
		return
	}
	f.Severity, f.Hosts, f.Causes = checks.Error, instance.Hosts(), appgw.Refuses(instance, appgw.RightsRefusal)
	if missing.Has(agic.ReadGateway) || instance.AppGateway.Absent() {
		f.Causes = append(f.Causes, appgw.CannotStart(instance))
	}
	p.Report(f)
}))

// azureTiesToGateway reports whether Azure itself shows that a Helm install is meant to write its gateway.
// Anyone who may make a Deployment can name any gateway in its settings.
func azureTiesToGateway(p *checks.Pass, instance *agic.Instance, missing checks.MissingRights) bool {
	return instance.AppGateway.OK() && rbac.Evaluate(&p.Azure, missing.Principal, rbac.Network("write", agic.WriteGateway, instance.AppGatewayID)).Outcome == rbac.Allowed
}

func rightsMissingFrom(p *checks.Pass, instance *agic.Instance) checks.MissingRights {
	needs, unknown := instance.Needs(p.Snapshot)
	p.Unknown(unknown)
	if len(needs) == 0 {
		return checks.MissingRights{}
	}
	identity := instance.Identity(p.Snapshot)
	if identity.Absent() {
		p.Unknown(noSuchIdentity(instance))
	}
	if _, ok := checks.Have(p, identity); !ok {
		return checks.MissingRights{}
	}
	return p.MissingRights(identity.Value.PrincipalID, needs)
}

func noSuchIdentity(instance *agic.Instance) string {
	return "no managed identity that you may read has AGIC's client ID " + instance.WantedClientID()
}

// rightsProven reports whether AGIC is known to have every right that it needs, the one that Azure asked for included.
func rightsProven(p *checks.Pass, instance *agic.Instance, problem arm.Problem) bool {
	var missing checks.MissingRights
	gaps := p.Try(func(trial *checks.Pass) { missing = rightsMissingFrom(trial, instance) })
	needs, _ := instance.Needs(p.Snapshot)
	lacked := problem.LackedAction()
	return len(missing.Needs) == 0 && len(gaps) == 0 &&
		(lacked == "" || slices.ContainsFunc(needs, func(need rbac.Need) bool { return strings.EqualFold(need.Action, lacked) }))
}

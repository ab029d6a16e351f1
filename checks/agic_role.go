package checks

import (
	"slices"
	"strings"

	"aksdoctor/fixes"
	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/rbac"
)

var agicRoleMissing = &Check{Doc{
	ID: "agic-role-missing", Hop: AGIC, Title: "AGIC has the Azure roles that it needs",
	Reads: "AGIC's identity, and its role and deny assignments at the gateway, subnet, public IP and gateway identity.",
	Means: "AGIC's identity lacks an action that its mode needs, so it cannot create or write the gateway. The az CLI grants these roles; Terraform, Bicep and the portal do not.",
	Fix:   "Grants the smallest built-in role at the smallest scope, then restarts AGIC. That is disruptive where only a Helm install's settings or an Ingress name the scope.",
}, func(p *Pass) {
	for _, site := range p.sites() {
		missing := p.agicGaps(site)
		if len(missing.needs) == 0 {
			continue
		}
		holder := fixes.Holder{Label: "agic"}
		if site.Addon {
			holder.Reference = "azurerm_kubernetes_cluster.main." + fixes.AddonObjectID
		}
		if !site.Addon && !p.azureTiesToGateway(site, missing) {
			missing.askedBy("Deployment " + site.Key.String())
		}
		f := missing.finding("AGIC", holder)
		f.Site = site
		if f.Fix != nil {
			f.Fix = restart(site, f.Fix)
		}
		if len(missing.needs) == 1 && missing.has(rbac.ReadPublicIP) {
			f.Evidence = append(f.Evidence, "traffic flows, but the Ingresses get no address")
			p.report(f)
			continue
		}
		f.Severity, f.Hosts, f.causes = Error, site.Hosts(), refuses(site, rightsRefusal)
		if missing.has(agic.ReadGateway) || site.Gateway.Absent() {
			f.causes = append(f.causes, cannotStart(site))
		}
		p.report(f)
	}
}}

// azureTiesToGateway reports whether Azure itself shows that a Helm install is meant to write its gateway.
// Anyone who may make a Deployment can name any gateway in its settings.
func (p *Pass) azureTiesToGateway(site *agic.Site, missing gaps) bool {
	return site.Gateway.OK() && rbac.Evaluate(&p.Azure, missing.principal, rbac.Network("write", agic.WriteGateway, site.GatewayID)).Outcome == rbac.Allowed
}

func (p *Pass) agicGaps(site *agic.Site) gaps {
	needs, unknown := site.Needs(p.Snapshot)
	p.unknown(unknown)
	if len(needs) == 0 {
		return gaps{}
	}
	identity := site.Identity(p.Snapshot)
	if identity.Absent() {
		p.unknown(noSuchIdentity(site))
	}
	if _, ok := have(p, identity); !ok {
		return gaps{}
	}
	return p.gaps(identity.Value.PrincipalID, needs)
}

func noSuchIdentity(site *agic.Site) string {
	return "no managed identity that you may read has AGIC's client ID " + site.WantedClientID()
}

// rightsProven reports whether AGIC is known to have every right that it needs, the one that Azure asked for included.
func (p *Pass) rightsProven(site *agic.Site, problem arm.Problem) bool {
	trial := &Pass{facts: p.facts}
	needs, _ := site.Needs(p.Snapshot)
	lacked := problem.LackedAction()
	return len(trial.agicGaps(site).needs) == 0 && len(trial.reasons) == 0 &&
		(lacked == "" || slices.ContainsFunc(needs, func(need rbac.Need) bool { return strings.EqualFold(need.Action, lacked) }))
}

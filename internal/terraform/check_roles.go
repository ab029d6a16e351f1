package terraform

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/zclconf/go-cty/cty"

	"aksdoctor/checks"
	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/text"
	"aksdoctor/internal/traffic/agic"
)

var agicRoleMissing = check{checks.Doc{
	ID: "tf-agic-role-missing", Hop: checks.AGIC, Title: "The add-on's identity gets its roles",
	Reads: "The add-on's subnet, network or gateway, and every role assignment.",
	Means: "The add-on uses your subnet, virtual network or gateway, and nothing gives its identity the right. The az CLI makes these grants, and Terraform does not. A role at a wider scope counts.",
	Fix:   "Adds the azurerm_role_assignment.",
}, func(p *pass) {
	for _, c := range p.clusters {
		if c.addon == no {
			continue
		}
		holder := holder{who: "The AGIC add-on", label: "agic", principal: c.id() + addonPrincipal, when: c.addon, liveCheck: "agic-role-missing",
			reference: c.local + "." + text.If(strings.HasPrefix(c.addonPath, "addon_profile"), "addon_profile[0].", "") + fixes.AddonObjectID}
		if p.planned {
			holder.principal = c.values.get(c.addonPath + ".ingress_application_gateway_identity.object_id").text()
		}
		p.require(c, holder, checks.Error, c.addonPath, p.addonNeeds(c))
	}
}}

// need is an action at a scope that may be unresolved.
type need struct {
	rbac.Need
	scope value
}

func (n need) String() string {
	return n.Verb + " " + cmp.Or(n.Scope.Label(), "a resource that this apply makes")
}

func networkNeed(verb, action string, scope value) need {
	return need{rbac.Network(verb, action, arm.ID(scope.text())), scope}
}

func (p *pass) addonNeeds(c cluster) []need {
	switch {
	case c.gatewayID.set() != no:
		needs := []need{networkNeed("write", agic.WriteGateway, c.gatewayID)}
		if gateway := p.find(c.gatewayID.text(), gatewayType); gateway != nil {
			needs = append(needs, networkNeed("join", rbac.JoinSubnet, gateway.values.get("gateway_ip_configuration.subnet_id")))
			for _, id := range gateway.values.get("identity.identity_ids").items() {
				needs = append(needs, need{rbac.Need{Action: rbac.AssignIdentity, Scope: arm.ID(id.text()), Role: rbac.IdentityOperator, Verb: "assign"}, id})
			}
		}
		return needs
	case c.subnetID.set() != no:
		return []need{networkNeed("join", rbac.JoinSubnet, c.subnetID)}
	case c.subnetCIDR.set() != no && len(c.pools) > 0:
		vnet := c.pools[0].subnet
		if vnet.text() != "" {
			vnet.Value = cty.StringVal(string(arm.ID(vnet.text()).Parent()))
		}
		return []need{networkNeed("add a subnet to", "Microsoft.Network/virtualNetworks/subnets/write", vnet)}
	}
	return nil
}

var clusterRoleMissing = check{checks.Doc{
	ID: "tf-cluster-role-missing", Hop: checks.Cluster, Title: "The cluster's identity gets its roles",
	Reads: "The cluster's outbound IPs and subnets, its identity, and every role assignment.",
	Means: "The cluster uses your own outbound IP or subnet, and nothing gives its identity the right to join it. The apply succeeds, and LoadBalancer Services stay pending later.",
	Fix:   "Adds the azurerm_role_assignment.",
}, func(p *pass) {
	for _, c := range p.clusters {
		var needs []need
		for _, ip := range c.outbound {
			needs = append(needs, need{aks.JoinIP(arm.ID(ip.text())), ip})
		}
		for _, pool := range c.pools {
			if pool.exists == yes {
				needs = append(needs, networkNeed("join", rbac.JoinSubnet, pool.subnet))
			}
		}
		if len(p.cycles(c)) == 0 {
			p.require(c, p.clusterHolder(c), checks.Warning, "identity", needs)
		}
	}
}}

// holder is an identity that needs roles.
type holder struct {
	who, label, principal, reference, liveCheck string
	// when says whether the needs arise, and whether this configuration is the place to meet them.
	when truth
}

func (p *pass) clusterHolder(c cluster) holder {
	identity := c.values.get("identity")
	h := holder{who: "The cluster", label: "cluster", liveCheck: "cluster-role-missing", when: max(identity.set(), maybe),
		principal: c.id() + selfPrincipal, reference: c.local + ".identity[0].principal_id"}
	if p.planned {
		h.principal = identity.get("principal_id").text()
	}
	for _, id := range slices.Concat(identity.get("identity_ids").items(), identity.get("user_assigned_identity_id").items()) {
		if id.set() == no {
			continue
		}
		h.principal, h.when = "", maybe // an identity that is made elsewhere gets its roles there
		if own := p.find(id.text(), identityType); own != nil && !own.data {
			h.principal, h.when = cmp.Or(own.values.get("principal_id").text(), id.text()+selfPrincipal), yes
			h.reference = c.reference(h.principal)
		}
	}
	return h
}

// require reports the needs that no role assignment meets.
func (p *pass) require(c cluster, h holder, severity checks.Severity, path string, needs []need) {
	if h.principal != "" && slices.ContainsFunc(p.handedOn, func(handed string) bool { return strings.Contains(handed, h.principal) }) {
		h.when = maybe
	}
	seen := map[string]bool{}
	for _, n := range needs {
		if n.scope.set() == no || c.inNodeGroup(n.scope.text()) || seen[n.Verb+n.Scope.Key()] {
			continue
		}
		seen[n.Verb+n.Scope.Key()] = true
		// In a plan, an unknown scope is one that this apply makes. In source it is someone else's.
		resolved := max(maybe, certain(n.Scope != "" || p.planned))
		if !p.holds(min(h.when, resolved, p.granted(h.principal, n).not()), c.resource, "whether its identity gets "+n.Action) {
			continue
		}
		scope := c.reference(string(n.Scope))
		f := checks.Finding{Severity: severity, Detail: n.Verb + n.Scope.Key(), Summary: h.who + " may not " + n.String(), Advice: "Assign the role.",
			Evidence: []string{fmt.Sprintf("no role assignment gives its identity %s on %s", n.Action, cmp.Or(string(n.Scope), "it"))},
			Snippet:  fixes.RoleAssignmentHCL(c.freeLabel(text.Label(h.label, n.Scope.Label())), cmp.Or(scope, `"ID-OF-THE-SCOPE"`), n.Role, h.expression(c))}
		if p.passesLive(c, h.liveCheck) {
			f.Severity, f.Evidence = checks.Info, append(f.Evidence, "the live cluster has the role, so it was granted outside this configuration")
		}
		mend := c.beside(f.Snippet)
		mend.mechanical = mend.mechanical && c.kind == clusterType && c.clone.suffix == "" && h.reference != "" && scope != "" && f.IsWarningOrError()
		p.report(f, c.resource, path, mend)
	}
}

func (h holder) expression(c cluster) string {
	if c.declaration == nil || c.kind != clusterType || h.reference == "" {
		return `"OBJECT-ID-OF-THE-IDENTITY"`
	}
	return h.reference
}

// freeLabel is a name that no role assignment in the module has.
func (r *resource) freeLabel(stem string) string {
	for label, n := stem, 2; ; label, n = fmt.Sprint(stem, "_", n), n+1 {
		if r.declaration == nil || r.clone.declared[assignmentType+"."+label] == nil {
			return label
		}
	}
}

func (p *pass) granted(principal string, n need) truth {
	answer := no
	for _, r := range p.ofType(assignmentType, azapiType) {
		v := r.values
		who, where, role := v.get("principal_id"), v.get("scope"), v.get("role_definition_name")
		if role.set() != yes && v.get("role_definition_id").set() != no {
			role = v.get("role_definition_id")
		}
		if r.kind == azapiType {
			if !r.azapi("Microsoft.Authorization/roleAssignments") {
				continue
			}
			who, where, role = bodyOf(v).get("properties.principalId"), v.get("parent_id"), bodyOf(v).get("properties.roleDefinitionId")
		}
		if holder := min(r.exists, p.isPrincipal(who.text(), principal)); holder > answer {
			unconditional := max(v.get("condition").set().not(), maybe)
			answer = max(answer, min(holder, unconditional, within(string(n.Scope), where.text()), p.permits(role.text(), n.Action)))
		}
	}
	return answer
}

func (p *pass) isPrincipal(given, wanted string) truth {
	switch lower := strings.ToLower(given); {
	case p.planned && given != "": // a principal that is known already is not one that this apply makes
		return certain(strings.EqualFold(given, wanted))
	case strings.HasSuffix(wanted, addonPrincipal) && strings.HasSuffix(lower, selfPrincipal) && strings.Contains(lower, "/userassignedidentities/ingressapplicationgateway"):
		return yes // AKS's own identity for the add-on, looked up by its name
	case strings.HasSuffix(wanted, addonPrincipal) && strings.HasSuffix(lower, selfPrincipal) && strings.Contains(given, "node group of"):
		return maybe
	}
	return same(given, wanted)
}

// builtIn gives the network and identity actions of the built-in roles that have any, by name and by GUID.
var builtIn = []struct {
	rbac.Role
	actions []string
}{
	{rbac.Role{Name: "Owner", GUID: "8e3af657-a8ff-443c-a75c-2fe8c4bcb635"}, []string{"*"}},
	{rbac.Contributor, []string{"*"}},
	{rbac.NetworkContributor, []string{"Microsoft.Network/*"}},
	{rbac.IdentityOperator, []string{rbac.AssignIdentity}},
	{rbac.Reader, []string{"*/read"}},
}

// Built-in roles whose names start so have none of the actions that are asked about.
var unrelatedRoles = regexp.MustCompile(`(?i)^(acr|key vault|monitoring|log analytics|storage|(private )?dns zone|azure kubernetes service (rbac|cluster (user|admin))|user access|managed identity contributor)`)

func (p *pass) permits(role, action string) truth {
	name := arm.ID(role).Name()
	for _, known := range builtIn {
		if strings.EqualFold(name, known.Name) || strings.EqualFold(name, known.GUID) {
			return certain(rbac.Permits([]arm.Permission{{Actions: known.actions}}, action))
		}
	}
	for _, custom := range p.ofType(roleType) {
		permissions := custom.values.get("permissions")
		if named := custom.named("name") == name || role != "" && custom.values.get("role_definition_resource_id").text() == role; !named || custom.data || !permissions.IsWhollyKnown() {
			continue
		}
		var blocks []arm.Permission
		for _, b := range permissions.items() {
			blocks = append(blocks, arm.Permission{Actions: strings.Fields(b.get("actions").flat()), NotActions: strings.Fields(b.get("not_actions").flat())})
		}
		return certain(rbac.Permits(blocks, action))
	}
	return min(maybe, certain(!unrelatedRoles.MatchString(name)))
}

package checks

import (
	"cmp"
	"slices"

	"aksdoctor/internal/agic"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
	"aksdoctor/internal/text"
)

// refusal is a kind of reason for which Azure refuses AGIC's write.
type refusal string

const (
	anyRefusal       refusal = "any"
	rightsRefusal    refusal = "rights"
	signInRefusal    refusal = "sign-in"
	protocolRefusal  refusal = "protocol"
	pathRefusal      refusal = "path"
	referenceRefusal refusal = "reference"
	priorityRefusal  refusal = "priority"
	limitRefusal     refusal = "limit"
	vaultRefusal     refusal = "vault"
	nsgRefusal       refusal = "security group"
	routeRefusal     refusal = "route"
	subnetRefusal    refusal = "subnet"
	passingRefusal   refusal = "passing"
)

type decoding struct {
	kind      refusal
	fragments []string
	meaning   string
	// retry says that the cause may have gone without AGIC noticing, so that a restart can help.
	retry bool
}

var decodings = []decoding{
	{vaultRefusal, []string{"KeyVault"}, "The gateway's identity cannot read a certificate in Key Vault.", true},
	{rightsRefusal, []string{"DenyAssignment"}, "A deny assignment forbids the write, and no role beats it. Ask its owner to exclude AGIC's identity, and restart AGIC.", false},
	{rightsRefusal, []string{"AuthorizationFailed", "InsufficientPermission", "Forbidden"}, "AGIC's identity lacked a right. A new role takes up to 30 minutes to work.", true},
	{signInRefusal, []string{"AuthenticationFailed", "AuthenticationToken", "AADSTS"}, "AGIC could not sign in to Azure.", true},
	{protocolRefusal, []string{"ProbeProtocolMustMatch"}, "A probe and its backend use different protocols. Set the backend-protocol annotation on the Ingress that the message names.", false},
	{pathRefusal, []string{"PathRuleInvalid", "PathIsInvalid", "PathShouldNot", "InvalidPath"}, "An Ingress path or a probe path is not one that the gateway takes.", false},
	{referenceRefusal, []string{"InvalidResourceReference", "ReferencedResourceNot"}, "An annotation names something that does not exist.", false},
	{priorityRefusal, []string{"Priority"}, "The rule-priority annotations clash.", false},
	{limitRefusal, []string{"LimitReached", "LimitExceeded", "ExceedsLimit"}, "The configuration is past one of the gateway's limits.", false},
	{nsgRefusal, []string{"BlockedByNetworkSecurityGroup"}, "The subnet's security group blocks the gateway's management ports.", true},
	{routeRefusal, []string{"UserDefinedRouteNotAllowed"}, "The subnet's default route does not go to the Internet.", true},
	{subnetRefusal, []string{"Delegation", "SubnetCannotHaveOther", "SubnetIsFull", "NetcfgInvalidSubnet", "NetcfgSubnetRange"}, "The gateway's subnet does not meet Azure's rules.", true},
	{anyRefusal, []string{"WafConfigurationCannotBeChanged"}, "The gateway has both a WAF policy and an old WAF configuration. Remove the old one, and restart AGIC.", false},
	{anyRefusal, []string{"ScopeLocked"}, "A resource lock forbids the write. Lift it, and restart AGIC.", false},
	{anyRefusal, []string{"RequestDisallowedByPolicy"}, "An Azure Policy forbids the write. Ask its owner for an exemption, and restart AGIC.", false},
	{passingRefusal, []string{"AnotherOperation", "Retryable", "Cancel", "Supersed", "TooManyRequests", "Throttl", "InternalServerError",
		"GatewayTimeout", "ServiceUnavailable", "PreconditionFailed", "deadline exceeded", "i/o timeout", "connection reset"},
		"Azure was busy or out of reach, and AGIC does not retry a write.", true},
}

// decode reads ARM's code, or the message where there is no code.
func decode(problem arm.Problem) decoding {
	for _, d := range decodings {
		if text.ContainsAny(cmp.Or(problem.Code, problem.Message), d.fragments...) {
			return d
		}
	}
	return decoding{kind: anyRefusal, meaning: "Mend what Azure's message names. If that is outside Kubernetes, restart AGIC afterwards."}
}

// freeze marks a finding as one for which Azure refuses the whole configuration, for every Ingress.
func (f Finding) freeze(site *agic.Site, why refusal) Finding {
	f.Severity, f.Site, f.Hosts = Error, site, site.Hosts()
	f.causes = append(refuses(site, why), frozen(site))
	f.Evidence = append(f.Evidence, "Azure refuses AGIC's whole configuration for it, so a restart cannot help")
	return f
}

// accepted reports whether Azure has taken an Ingress as it is, which refutes a predicted freeze.
func accepted(site *agic.Site, ingress *snapshot.Ingress) bool {
	return site.Write.Applied && site.Gateway.OK() && !slices.ContainsFunc(site.Routes, func(pair agic.Pair) bool {
		return pair.Standing == agic.Gone && pair.Wanted.Backend.Ingress == ingress
	})
}

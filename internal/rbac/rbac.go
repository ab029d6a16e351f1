// Package rbac evaluates Azure role assignments and deny assignments.
package rbac

import (
	"fmt"
	"slices"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/snapshot"
)

// Role is a built-in role.
type Role struct {
	Name string `json:"name"`
	GUID string `json:"guid"`
}

// The roles that a fix may grant. None of them can assign roles.
var (
	Reader                = Role{"Reader", "acdd72a7-3385-48ef-bd42-f606fba81ae7"}
	NetworkContributor    = Role{"Network Contributor", "4d97b98b-1d4f-4787-a291-c67834d212e7"}
	IdentityOperator      = Role{"Managed Identity Operator", "f1a07417-d97a-45cb-824c-7a7467783830"}
	DNSContributor        = Role{"DNS Zone Contributor", "befefa01-2a29-4197-83a8-272ff33ce314"}
	PrivateDNSContributor = Role{"Private DNS Zone Contributor", "b12aa53e-6015-4669-85d0-8515ebb3ae7f"}
	SecretsUser           = Role{"Key Vault Secrets User", "4633458b-17de-408a-b874-0445c86b69e6"}
	ContainersManager     = Role{"AppGw for Containers Configuration Manager", "fbc52c3f-28ad-4303-a892-8a056630b8f1"}
)

// Contributor is the role that AKS gives its identities on the node group.
var Contributor = Role{"Contributor", "b24988ac-6180-42a0-ab88-20f7382dd24c"}

// Actions that more than one identity needs.
const (
	JoinSubnet     = "Microsoft.Network/virtualNetworks/subnets/join/action"
	JoinPublicIP   = "Microsoft.Network/publicIPAddresses/join/action"
	JoinPrefix     = "Microsoft.Network/publicIPPrefixes/join/action"
	ReadPublicIP   = "Microsoft.Network/publicIPAddresses/read"
	AssignIdentity = "Microsoft.ManagedIdentity/userAssignedIdentities/assign/action"
	GetSecret      = "Microsoft.KeyVault/vaults/secrets/getSecret/action"
	WriteRouting   = "Microsoft.ServiceNetworking/trafficControllers/serviceRoutingConfigurations/write"
)

// Need is an action that an identity must be allowed at a scope.
type Need struct {
	Action string
	Scope  arm.ID
	Role   Role   // the smallest built-in role that has the action
	Verb   string // the action in a sentence, such as "join"
	// AskedBy is the Kubernetes object that the scope comes from. It is "" if Azure's own settings name the scope.
	AskedBy string
}

// Network is a need that Network Contributor meets.
func Network(verb, action string, scope arm.ID) Need {
	return Need{Action: action, Scope: scope, Role: NetworkContributor, Verb: verb}
}

// ListedAt is the scope at which the need's assignments are listed. One list of a vault serves all of its secrets.
func (n Need) ListedAt() arm.ID {
	if n.Scope.Kind() == "secrets" {
		return n.Scope.Parent()
	}
	return n.Scope
}

// isReachedBy rules out what was assigned beside the need's scope, such as on another secret.
func (n Need) isReachedBy(scope arm.ID) bool {
	return !n.ListedAt().Contains(scope) || scope.Contains(n.Scope)
}

func (n Need) String() string { return n.Verb + " " + n.Scope.Label() }

// Outcome is the answer to a Need.
type Outcome int

// The outcomes.
const (
	Unknown Outcome = iota
	Allowed
	Missing // no role grants it
	Denied  // a deny assignment forbids it, so no grant can help
	NoScope // the resource does not exist
)

// Verdict is an outcome and, where it is not plain, why.
type Verdict struct {
	Outcome Outcome
	Reason  string
}

// Evaluate decides a need from the assignments that ARM listed for the principal at the need's scope.
// Those rows already take in parents and groups, so their principal is not tested again.
func Evaluate(azure *snapshot.Azure, principal string, need Need) Verdict {
	assignments := azure.Assignments.Get(snapshot.AssignmentKey(principal, need.ListedAt()))
	if assignments.Absent() {
		return Verdict{Outcome: NoScope}
	} else if !assignments.OK() {
		return Verdict{Unknown, assignments.Why()}
	}
	granted := grant(assignments.Value, azure.Roles, need)
	identities := []string{principal}
	for _, assignment := range assignments.Value {
		identities = append(identities, assignment.Principal)
	}
	switch denied := deny(azure.Denies.At(need.ListedAt()), identities, need); {
	case denied.Outcome == Denied, denied.Outcome == Unknown && granted.Outcome == Allowed:
		return denied
	default:
		return granted
	}
}

func grant(assignments []arm.RoleAssignment, roles snapshot.Table[*arm.RoleDefinition], need Need) Verdict {
	verdict := Verdict{Outcome: Missing}
	for _, assignment := range assignments {
		if !need.isReachedBy(assignment.Scope) {
			continue
		}
		role := roles.Get(assignment.Role.Name())
		if !role.OK() {
			verdict = Verdict{Unknown, "cannot read role " + assignment.Role.Name() + ": " + role.Why()}
			continue
		}
		for _, block := range role.Value.Permissions {
			switch {
			case !covers(block, need.Action):
			case assignment.Condition == "" && block.Condition == "":
				return Verdict{Outcome: Allowed}
			default:
				verdict = Verdict{Unknown, fmt.Sprintf("%s on %s grants %s only under a condition, which only Azure can evaluate",
					role.Value.RoleName, assignment.Scope, need.Action)}
			}
		}
	}
	return verdict
}

const everyone = "00000000-0000-0000-0000-000000000000"

func deny(denies snapshot.Read[[]arm.DenyAssignment], identities []string, need Need) Verdict {
	if !denies.OK() {
		return Verdict{Unknown, "cannot read deny assignments: " + denies.Why()}
	}
	named := func(m arm.Member) bool {
		return m.ID == everyone || slices.ContainsFunc(identities, func(id string) bool { return strings.EqualFold(id, m.ID) })
	}
	group := func(m arm.Member) bool { return strings.EqualFold(m.Type, "Group") }
	verdict := Verdict{Outcome: Allowed}
	for _, d := range denies.Value {
		applies := Permits(d.Permissions, need.Action) && (!d.ScopeOnly || d.Scope.Is(need.Scope))
		target := slices.ContainsFunc(d.Principals, named)
		switch {
		case !applies, slices.ContainsFunc(d.Excluded, named), !target && !slices.ContainsFunc(d.Principals, group):
		case target && d.Condition == "" && !slices.ContainsFunc(d.Excluded, group):
			return Verdict{Denied, fmt.Sprintf("deny assignment %q on %s forbids it", d.Title, d.Scope)}
		default:
			verdict = Verdict{Unknown, fmt.Sprintf("deny assignment %q may forbid %s, depending on a group or a condition", d.Title, need.Action)}
		}
	}
	return verdict
}

// Permits reports whether any block covers the action. A notAction narrows only its own block.
func Permits(blocks []arm.Permission, action string) bool {
	return slices.ContainsFunc(blocks, func(block arm.Permission) bool { return covers(block, action) })
}

func covers(block arm.Permission, action string) bool {
	allowed, excepted := block.Actions, block.NotActions
	if action == GetSecret || action == WriteRouting { // these are data actions, which Owner's * does not reach
		allowed, excepted = block.DataActions, block.NotDataActions
	}
	matches := func(pattern string) bool { return Matches(pattern, action) }
	return slices.ContainsFunc(allowed, matches) && !slices.ContainsFunc(excepted, matches)
}

// Matches compares as Azure does: in any letter case, with * crossing slashes, and /*/ also matching one slash.
func Matches(pattern, action string) bool {
	pieces, rest := strings.Split(strings.ToLower(pattern), "*"), strings.ToLower(action)
	if len(pieces) == 1 {
		return pieces[0] == rest
	}
	for i, piece := range pieces[:len(pieces)-1] {
		at := strings.Index(rest, piece)
		if at < 0 || i == 0 && at > 0 {
			return false
		}
		if strings.HasSuffix(piece, "/") && strings.HasPrefix(pieces[i+1], "/") {
			at-- // leave the slash for the next piece to share
		}
		rest = rest[at+len(piece):]
	}
	return strings.HasSuffix(rest, pieces[len(pieces)-1])
}

package arm

import (
	"maps"
	"slices"
)

// Identities is the identity block of a cluster or a gateway.
type Identities struct {
	PrincipalID  string           `json:"principalId,omitzero"`
	UserAssigned map[ID]Principal `json:"userAssignedIdentities,omitzero"`
}

// Assigned lists the user-assigned identities in a stable order.
func (i Identities) Assigned() []ID { return slices.Sorted(maps.Keys(i.UserAssigned)) }

// ObjectID is the principal that roles go to, or "" where there is no managed identity.
func (i Identities) ObjectID() string {
	if assigned := i.Assigned(); len(assigned) > 0 {
		return i.UserAssigned[assigned[0]].PrincipalID
	}
	return i.PrincipalID
}

// Principal is a managed identity's two IDs.
type Principal struct {
	PrincipalID string `json:"principalId,omitzero"`
	ClientID    string `json:"clientId,omitzero"`
}

// Identity is a user-assigned managed identity.
type Identity struct {
	Resource
	Principal `json:"properties"`
}

// Complete implements the check for hollow replies.
func (i Identity) Complete() bool { return i.ID != "" && i.PrincipalID != "" }

// Federation lets a Kubernetes service account sign in as an identity.
type Federation struct {
	Resource
	Trust `json:"properties"`
}

// Trust is whom a federated credential accepts.
type Trust struct {
	Issuer    string   `json:"issuer,omitzero"`
	Subject   string   `json:"subject,omitzero"`
	Audiences []string `json:"audiences,omitzero"`
}

// Complete implements the check for hollow replies.
func (f Federation) Complete() bool { return f.Issuer != "" }

// RoleAssignment gives a principal a role at a scope.
type RoleAssignment struct {
	Resource
	Grant `json:"properties"`
}

// Grant is the content of a role assignment.
type Grant struct {
	Role      ID     `json:"roleDefinitionId,omitzero"`
	Principal string `json:"principalId,omitzero"`
	Scope     ID     `json:"scope,omitzero"`
	Condition string `json:"condition,omitzero"`
}

// Complete implements the check for hollow replies.
func (a RoleAssignment) Complete() bool { return a.Role != "" && a.Principal != "" }

// RoleDefinition is a built-in or custom role.
type RoleDefinition struct {
	Resource
	RoleProperties `json:"properties"`
}

// RoleProperties is what a role is called and allows.
type RoleProperties struct {
	RoleName    string       `json:"roleName,omitzero"`
	Type        string       `json:"type,omitzero"`
	Permissions []Permission `json:"permissions,omitzero"`
}

// Complete implements the check for hollow replies.
func (d RoleDefinition) Complete() bool { return len(d.Permissions) > 0 }

// Permission is one block of a role or a deny assignment.
type Permission struct {
	Actions        []string `json:"actions,omitzero"`
	NotActions     []string `json:"notActions,omitzero"`
	DataActions    []string `json:"dataActions,omitzero"`
	NotDataActions []string `json:"notDataActions,omitzero"`
	Condition      string   `json:"condition,omitzero"`
}

// Complete implements the check for hollow replies.
func (p Permission) Complete() bool { return p.Actions != nil || p.DataActions != nil }

// DenyAssignment forbids actions whatever a role allows.
type DenyAssignment struct {
	Resource
	Denial `json:"properties"`
}

// Denial is the content of a deny assignment.
type Denial struct {
	Title       string       `json:"denyAssignmentName,omitzero"`
	Scope       ID           `json:"scope,omitzero"`
	ScopeOnly   bool         `json:"doNotApplyToChildScopes,omitzero"`
	Permissions []Permission `json:"permissions,omitzero"`
	Principals  []Member     `json:"principals,omitzero"`
	Excluded    []Member     `json:"excludePrincipals,omitzero"`
	Condition   string       `json:"condition,omitzero"`
}

// Complete implements the check for hollow replies.
func (d DenyAssignment) Complete() bool { return len(d.Permissions) > 0 }

// Member is a principal or a group in a deny assignment.
type Member struct {
	ID   string `json:"id,omitzero"`
	Type string `json:"type,omitzero"`
}

// Vault is a Key Vault.
type Vault struct {
	Resource
	VaultProperties `json:"properties"`
}

// VaultProperties says how a vault decides who may read it.
type VaultProperties struct {
	RBAC     bool           `json:"enableRbacAuthorization,omitzero"`
	Policies []AccessPolicy `json:"accessPolicies,omitzero"`

	PublicAccess     string      `json:"publicNetworkAccess,omitzero"`
	Firewall         AccessRules `json:"networkAcls,omitzero"`
	PrivateEndpoints []Ref       `json:"privateEndpointConnections,omitzero"`
}

// Complete implements the check for hollow replies.
func (v Vault) Complete() bool { return v.ID != "" && (v.RBAC || v.Policies != nil) }

// AccessPolicy gives a principal rights in a vault that does not use roles.
type AccessPolicy struct {
	ObjectID    string `json:"objectId,omitzero"`
	Permissions struct {
		Secrets []string `json:"secrets,omitzero"`
	} `json:"permissions,omitzero"`
}

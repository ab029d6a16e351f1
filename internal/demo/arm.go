package demo

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"time"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/traffic/agic"
)

// resource is one of package arm's resources.
type resource interface{ Complete() bool }

// Put stores an Azure resource.
func (w *World) Put(id arm.ID, value resource) { w.resources[id.Key()] = value }

// Delete removes an Azure resource that Put stored.
func (w *World) Delete(id arm.ID) { delete(w.resources, id.Key()) }

// IP returns a stored public IP.
func (w *World) IP(id arm.ID) *arm.PublicIP {
	ip, _ := w.resources[id.Key()].(*arm.PublicIP)
	return ip
}

func (w *World) everything() map[string]resource {
	all := maps.Clone(w.resources)
	all[w.Cluster.ID.Key()], all[w.VNet.ID.Key()], all[w.Balancer.ID.Key()] = w.Cluster, w.VNet, w.Balancer
	if w.AppGateway != nil {
		all[w.AppGateway.ID.Key()] = w.AppGateway
	}
	for i, subnet := range w.VNet.Subnets {
		all[subnet.ID.Key()] = &w.VNet.Subnets[i]
	}
	return all
}

// ARMRefusal is the body with which ARM refuses a request.
func ARMRefusal(code, message string) []byte {
	return encode(map[string]arm.Problem{"error": {Code: code, Message: message}})
}

func armError(status int, code, message string) reply {
	return jsonReply(status, json.RawMessage(ARMRefusal(code, message)))
}

func page[T any](rows []T) reply {
	return jsonReply(http.StatusOK, map[string][]T{"value": append([]T{}, rows...)})
}

func (w *World) serveARM(r request) reply {
	id := arm.ID("/" + strings.TrimLeft(r.URL.Path, "/"))
	scope, extension := id, ""
	if at := strings.LastIndex(id.Key(), "/providers/"); at > 0 {
		scope, extension = id[:at], id.Key()[at+len("/providers/"):]
	}
	if action := actionOf(r.Method, extension); !rbac.Permits([]arm.Permission{w.Caller}, action) {
		return armError(http.StatusForbidden, "AuthorizationFailed", "The client does not have authorization to perform action '"+action+"' over scope '"+string(id)+"'.")
	}
	switch {
	case r.Method != http.MethodGet && id.Name() != "backendhealth":
		return w.write(r, id)
	case id.Name() == "backendhealth":
		return w.backendHealth(r)
	case id.Kind() == "operations":
		return w.operation(id)
	case strings.HasPrefix(extension, "microsoft.authorization/"):
		return w.authorization(r, id, scope)
	case extension == "microsoft.insights/metrics":
		return page(w.Metrics)
	case strings.HasPrefix(extension, "microsoft.insights/"):
		return page(w.Activity)
	case id.Is(w.Cluster.ID):
		merged, _ := jsonpatch.MergePatch(encode(w.Cluster), []byte(cmp.Or(w.ClusterExtra, "{}"))) // both are valid JSON
		return jsonReply(http.StatusOK, json.RawMessage(merged))
	case id.Name() == "usages":
		return w.usages()
	case id.Name() == "serviceTags":
		return jsonReply(http.StatusOK, json.RawMessage(serviceTags))
	case id.Kind() == "agentpools":
		return w.pool(id)
	case id.IsCollection() && strings.Count(extension, "/") > 1: // it is inside one resource
		return w.collection(id, id)
	case id.IsCollection():
		return w.collection(id, scope)
	}
	if found, ok := w.everything()[id.Key()]; ok {
		return jsonReply(http.StatusOK, found)
	}
	return armError(http.StatusNotFound, "ResourceNotFound", "The resource "+string(id)+" was not found.")
}

const serviceTags = `{"values": [
	{"name": "AzureCloud", "properties": {"addressPrefixes": ["192.0.2.0/24"]}},
	{"name": "Sql.WestEurope", "properties": {"addressPrefixes": ["192.0.2.0/28"]}}]}`

// actionOf is the action that a request takes, from the part of its path after the last provider.
func actionOf(method, path string) string {
	segments := strings.Split(cmp.Or(path, "microsoft.resources/subscriptions"), "/")
	action := segments[0]
	for i := 1; i < len(segments); i += 2 {
		action += "/" + segments[i]
	}
	return action + map[string]string{http.MethodGet: "/read", http.MethodPut: "/write", http.MethodDelete: "/delete", http.MethodPost: "/action"}[method]
}

func (w *World) collection(id, scope arm.ID) reply {
	all := w.everything()
	var rows []resource
	for _, key := range slices.Sorted(maps.Keys(all)) {
		if scope.Contains(arm.ID(key)) && arm.ID(key).Kind() == strings.ToLower(id.Name()) {
			rows = append(rows, all[key])
		}
	}
	return page(rows)
}

var assignedTo = regexp.MustCompile(`assignedTo\('(.*)'\)`)

func (w *World) authorization(r request, id, scope arm.ID) reply {
	switch strings.ToLower(id.Name()) {
	case "permissions":
		return page([]arm.Permission{w.Caller})
	case "locks":
		return page(w.Locks)
	case "denyassignments":
		return page(slices.DeleteFunc(slices.Clone(w.Denies), func(d arm.DenyAssignment) bool { return !d.Scope.Contains(scope) }))
	case "roleassignments":
		principal := assignedTo.FindStringSubmatch(r.URL.Query().Get("$filter"))
		return page(slices.DeleteFunc(slices.Clone(w.Assignments), func(a arm.RoleAssignment) bool {
			below := scope.Contains(a.Scope) && !strings.Contains(r.URL.Query().Get("$filter"), "atScope()")
			return principal == nil || a.Principal != principal[1] || !a.Scope.Contains(scope) && !below
		}))
	}
	if role, ok := roles[id.Name()]; ok {
		return jsonReply(http.StatusOK, arm.RoleDefinition{Resource: arm.Resource{ID: id}, RoleProperties: role})
	}
	if i := w.assignment(id); i >= 0 {
		return jsonReply(http.StatusOK, w.Assignments[i])
	}
	return armError(http.StatusNotFound, "RoleAssignmentNotFound", "")
}

func (w *World) assignment(id arm.ID) int {
	return slices.IndexFunc(w.Assignments, func(a arm.RoleAssignment) bool { return a.ID.Is(id) })
}

func (w *World) backendHealth(r request) reply {
	if r.Method == http.MethodPost {
		return reply{http.StatusAccepted, http.Header{"Location": {"https://" + cmp.Or(r.URL.Host, r.Host) + r.URL.RequestURI()}}, nil}
	}
	type server struct {
		Address string `json:"address"`
		Health  string `json:"health"`
		Log     string `json:"healthProbeLog,omitempty"`
	}
	var pools []json.RawMessage
	byName, seen := arm.Index(w.AppGateway.Pools), map[string]bool{}
	for _, listener := range agic.Live(w.AppGateway) {
		for _, route := range listener.Routes {
			var servers []server
			for _, address := range byName.Named(route.Pool).Props.Servers() {
				servers = append(servers, server{address, "Healthy", ""})
				if w.ProbeLog != nil && w.ProbeLog(address) != "" {
					servers[len(servers)-1] = server{address, "Unhealthy", w.ProbeLog(address)}
				}
			}
			if key := route.Pool + " " + route.Settings; len(servers) > 0 && !seen[key] {
				seen[key] = true
				pools = append(pools, fmt.Appendf(nil, `{"backendAddressPool":%s,"backendHttpSettingsCollection":[{"backendHttpSettings":%s,"servers":%s}]}`,
					encode(w.part("backendAddressPools", route.Pool)), encode(w.part("backendHttpSettingsCollection", route.Settings)), encode(servers)))
			}
		}
	}
	return jsonReply(http.StatusOK, map[string][]json.RawMessage{"backendAddressPools": pools})
}

func builtIn(role rbac.Role, permission arm.Permission) arm.RoleProperties {
	return arm.RoleProperties{RoleName: role.Name, Type: "BuiltInRole", Permissions: []arm.Permission{permission}}
}

func may(actions ...string) arm.Permission { return arm.Permission{Actions: actions} }

var roles = map[string]arm.RoleProperties{
	rbac.ContainersManager.GUID:     builtIn(rbac.ContainersManager, arm.Permission{DataActions: []string{rbac.WriteRouting}}),
	rbac.Contributor.GUID:           builtIn(rbac.Contributor, arm.Permission{Actions: []string{"*"}, NotActions: []string{"Microsoft.Authorization/*/Write"}}),
	rbac.Reader.GUID:                builtIn(rbac.Reader, may("*/read")),
	rbac.NetworkContributor.GUID:    builtIn(rbac.NetworkContributor, may("Microsoft.Network/*", "Microsoft.Resources/deployments/*", "Microsoft.Resources/subscriptions/resourceGroups/read")),
	rbac.IdentityOperator.GUID:      builtIn(rbac.IdentityOperator, may("Microsoft.ManagedIdentity/userAssignedIdentities/*/assign/action")),
	rbac.DNSContributor.GUID:        builtIn(rbac.DNSContributor, may("Microsoft.Network/dnsZones/*")),
	rbac.PrivateDNSContributor.GUID: builtIn(rbac.PrivateDNSContributor, may("Microsoft.Network/privateDnsZones/*")),
	rbac.SecretsUser.GUID:           builtIn(rbac.SecretsUser, arm.Permission{DataActions: []string{rbac.GetSecret}}),
}

// Grant assigns a role.
func (w *World) Grant(principal string, role rbac.Role, scope arm.ID) {
	w.Assignments = append(w.Assignments, arm.RoleAssignment{Resource: named(scope.Provider(fmt.Sprint("Microsoft.Authorization/roleAssignments/", w.next()))),
		Grant: arm.Grant{Role: Subscription.Provider("Microsoft.Authorization/roleDefinitions/" + role.GUID), Principal: principal, Scope: scope}})
}

// Revoke removes a principal's roles at a scope.
func (w *World) Revoke(principal string, scope arm.ID) {
	w.Assignments = slices.DeleteFunc(w.Assignments, func(a arm.RoleAssignment) bool { return a.Principal == principal && a.Scope.Is(scope) })
}

func (w *World) allows(principal, action string, scope arm.ID) bool {
	return slices.ContainsFunc(w.Assignments, func(a arm.RoleAssignment) bool {
		return a.Principal == principal && a.Scope.Contains(scope) && rbac.Permits(roles[a.Role.Name()].Permissions, action) &&
			time.Since(w.granted[a.ID.Key()]) >= w.GrantDelay
	})
}

package collect

import (
	"net/http"
	"net/url"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/rbac"
	"aksdoctor/internal/snapshot"
)

// get reads an Azure resource into its table, once.
func get[T azure.Readable](r *round, table *snapshot.Table[*T], id arm.ID) snapshot.Read[*T] {
	if id == "" {
		return snapshot.Missing[*T]()
	}
	return fetch(r, table, id.Key(), func() (*T, error) { return azure.Get[T](r.ctx, r.Azure, id) })
}

// listIn reads a collection below a scope into its table, once.
func listIn[T azure.Readable](r *round, table *snapshot.Table[[]T], scope arm.ID, collection string, query url.Values) snapshot.Read[[]T] {
	return fetch(r, table, scope.Key(), func() ([]T, error) { return azure.List[T](r.ctx, r.Azure, scope.Provider(collection), query) })
}

func (r *round) publicIPsIn(scope arm.ID) snapshot.Read[[]arm.PublicIP] {
	return listIn(r, &r.snap.IPLists, scope, "Microsoft.Network/publicIPAddresses", nil)
}

// readSubnet reads a subnet's virtual network, and then what is attached to the subnet.
func (r *round) readSubnet(id arm.ID) {
	if id == "" {
		return
	}
	get(r, &r.snap.VNets, id.Parent())
	if subnet := r.view().Subnet(id); subnet.OK() {
		parallel(
			func() { get(r, &r.snap.SecurityGroups, subnet.Value.SecurityGroup.ID) },
			func() { get(r, &r.snap.RouteTables, subnet.Value.RouteTable.ID) },
			func() { get(r, &r.snap.NATGateways, subnet.Value.NATGateway.ID) })
	}
}

// readRights reads what rbac.Evaluate takes to decide the needs.
func (r *round) readRights(principal string, needs []rbac.Need) {
	if principal == "" {
		return
	}
	each(needs, func(need rbac.Need) {
		filter := "atScope() and assignedTo(%s)"
		scope := need.ListedAt()
		if scope != need.Scope { // the roles below the scope are wanted too
			filter = "assignedTo(%s)"
		}
		parallel(func() {
			assignments := fetch(r, &r.snap.Assignments, snapshot.AssignmentKey(principal, scope), func() ([]arm.RoleAssignment, error) {
				return azure.List[arm.RoleAssignment](r.ctx, r.Azure, scope.Provider("Microsoft.Authorization/roleAssignments"),
					azure.Filter(filter, principal))
			})
			each(assignments.Value, func(a arm.RoleAssignment) { r.readRole(a.Role, scope) })
		}, func() {
			listIn(r, &r.snap.Denies, scope, "Microsoft.Authorization/denyAssignments", azure.Filter("atScope()"))
		})
	})
}

func (r *round) readRole(id, scope arm.ID) {
	guid := arm.ID(id.Key()).Name()
	fetch(r, &r.snap.Roles, guid, func() (*arm.RoleDefinition, error) {
		if known, ok := r.builtInRoles.Load(guid); ok {
			return known.(*arm.RoleDefinition), nil
		}
		role, err := azure.Get[arm.RoleDefinition](r.ctx, r.Azure, id)
		if azure.Status(err) == http.StatusForbidden && scope.Group() != "" { // Reader on a group may read it only there
			role, err = azure.Get[arm.RoleDefinition](r.ctx, r.Azure, scope.GroupID().Provider("Microsoft.Authorization/roleDefinitions/"+guid))
		}
		if err == nil && role.Type == "BuiltInRole" {
			r.builtInRoles.Store(guid, role)
		}
		return role, err
	})
}

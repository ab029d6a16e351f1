package executor

import (
	"context"

	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
)

func (g grantStep) rights() []right {
	if g.Revoke {
		return []right{{action: "Microsoft.Authorization/roleAssignments/delete", scope: g.Scope}}
	}
	return []right{{action: "Microsoft.Authorization/roleAssignments/write", scope: g.Scope}}
}

func (g grantStep) send(ctx context.Context, c Clients) (azure.Operation, error) {
	if g.Revoke {
		if _, err := c.Azure.Raw(ctx, g.ID()); azure.IsNotFound(err) {
			return "", fixes.ErrAlready
		}
		return c.Azure.Delete(ctx, g.ID())
	}
	role := g.Scope.SubscriptionID().Provider("Microsoft.Authorization/roleDefinitions/" + g.Role.GUID)
	err := c.Azure.Assign(ctx, g.Name(), arm.Grant{Role: role, Principal: g.Principal, Scope: g.Scope})
	if azure.Code(err) == "RoleAssignmentExists" {
		return "", fixes.ErrAlready
	}
	return "", err
}

package executor

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"aksdoctor/fixes"
	"aksdoctor/internal/aks"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/rbac"
)

var (
	writeActions = map[string]string{
		"managedclusters": "Microsoft.ContainerService/managedClusters/write",
		"subnets":         "Microsoft.Network/virtualNetworks/subnets/write",
	}
	joinActions = map[string]string{
		"subnets": rbac.JoinSubnet, "publicipaddresses": rbac.JoinPublicIP, "publicipprefixes": rbac.JoinPrefix,
		"userassignedidentities": rbac.AssignIdentity,
		"workspaces":             "Microsoft.OperationalInsights/workspaces/sharedkeys/read",
		"virtualnetworks":        "Microsoft.Network/virtualNetworks/join/action",
		"routetables":            "Microsoft.Network/routeTables/join/action",
		"networksecuritygroups":  "Microsoft.Network/networkSecurityGroups/join/action",
	}
)

func joins(ids ...arm.ID) []right {
	var rights []right
	for _, id := range aks.Distinct(ids) {
		rights = append(rights, right{action: joinActions[id.Kind()], scope: id, linked: true})
	}
	return rights
}

func (u updateStep) rights() []right {
	return append([]right{{action: writeActions[u.Resource.Kind()], scope: u.Resource}}, joins(u.Joins...)...)
}

func (u updateStep) ready(ctx context.Context, c Clients) error {
	_, err := u.read(ctx, c)
	return err
}

func (u updateStep) read(ctx context.Context, c Clients) ([]byte, error) {
	body, err := readIdle(ctx, c, u.Resource)
	if err != nil {
		return nil, err
	}
	return body, u.Edits.Check(body, true)
}

// readIdle reads a resource that is about to be changed, and refuses while it or one of its pools is busy or stopped.
// A pool's operation does not change the cluster's ETag, and the pools are sent back, so they must be at rest.
func readIdle(ctx context.Context, c Clients, id arm.ID) ([]byte, error) {
	body, err := c.Azure.Raw(ctx, id)
	if err != nil {
		return nil, err
	}
	var resource arm.Cluster // a subnet has only the state
	if json.Unmarshal(body, &resource) != nil || resource.State == "" || id.Kind() == "managedclusters" && !resource.Complete() {
		return nil, fmt.Errorf("the reply from Azure for %s is incomplete; try again", id.Label())
	}
	idle := func(label string, state arm.State, power arm.Power) error {
		if power.Stopped() {
			return fmt.Errorf("%s is stopped; start it, and try again", label)
		} else if state.Busy() {
			return fmt.Errorf("%s is busy (%s); try again when that has ended", label, state)
		}
		return nil
	}
	err = idle(id.Label(), resource.State, resource.Power)
	for _, pool := range resource.Pools {
		err = cmp.Or(err, idle("node pool "+pool.Name, pool.State, arm.Power{})) // a stopped pool is at rest
	}
	return body, err
}

var readOnlyFields = fixes.Edits{{Path: strings.Split("properties.networkProfile.loadBalancerProfile.effectiveOutboundIPs", ".")}}

func (u updateStep) send(ctx context.Context, c Clients) (operation azure.Operation, err error) {
	for range attempts {
		var body []byte
		if body, err = u.read(ctx, c); err != nil {
			return "", unsent(err)
		}
		etag := cmp.Or(gjson.GetBytes(body, "eTag").String(), gjson.GetBytes(body, "etag").String())
		if body, err = slices.Concat(readOnlyFields, u.Edits).Apply(body); err != nil {
			return "", unsent(err)
		}
		if operation, err = c.Azure.Put(ctx, u.Resource, body, etag); clashed(err) {
			if now, unread := c.Azure.Raw(ctx, u.Resource); unread == nil && errors.Is(u.Edits.Check(now, true), fixes.ErrAlready) {
				return "", nil
			}
		}
		if azure.Status(err) != http.StatusPreconditionFailed {
			break
		}
	}
	return operation, err
}

// clashed reports whether Azure refused a write because of another. That other may be this one: the SDK repeats a
// write whose reply was lost.
func clashed(err error) bool {
	return azure.Status(err) == http.StatusPreconditionFailed || azure.Status(err) == http.StatusConflict
}

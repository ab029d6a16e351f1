package azure

import (
	"bytes"
	"context"
	"net/http"

	"github.com/Azure/azure-sdk-for-go/sdk/azcore/policy"
	"github.com/Azure/azure-sdk-for-go/sdk/azcore/streaming"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"

	"aksdoctor/internal/arm"
)

// Put replaces a resource with body, unless it has changed since it had etag.
func (c *Client) Put(ctx context.Context, id arm.ID, body []byte, etag string) (Operation, error) {
	return c.put(ctx, id, body, "If-Match", etag)
}

// Create makes a resource, unless there is one of that name.
func (c *Client) Create(ctx context.Context, id arm.ID, body []byte) (Operation, error) {
	return c.put(ctx, id, body, "If-None-Match", "*")
}

func (c *Client) put(ctx context.Context, id arm.ID, body []byte, condition, etag string) (Operation, error) {
	link, err := c.link(id, nil)
	if err != nil {
		return "", err
	}
	response, err := c.send(ctx, http.MethodPut, link, func(r *policy.Request) error {
		if etag != "" {
			r.Raw().Header.Set(condition, etag)
		}
		return r.SetBody(streaming.NopCloser(bytes.NewReader(body)), "application/json")
	})
	if err != nil {
		return "", err
	}
	return operationOf(response.header), nil
}

// Delete removes a resource.
func (c *Client) Delete(ctx context.Context, id arm.ID) (Operation, error) {
	link, err := c.link(id, nil)
	if err != nil {
		return "", err
	}
	response, err := c.send(ctx, http.MethodDelete, link, nil)
	if err != nil {
		return "", err
	}
	return operationOf(response.header), nil
}

// Assign gives a managed identity a role under the given assignment name.
func (c *Client) Assign(ctx context.Context, name string, grant arm.Grant) error {
	client, err := armauthorization.NewRoleAssignmentsClient(grant.Scope.Subscription(), c.token, c.options)
	if err != nil {
		return err
	}
	_, err = begin(ctx, func(ctx context.Context) error {
		_, err := client.Create(ctx, string(grant.Scope), name, armauthorization.RoleAssignmentCreateParameters{
			Properties: &armauthorization.RoleAssignmentProperties{
				RoleDefinitionID: new(string(grant.Role)),
				PrincipalID:      &grant.Principal,
				// Naming the type avoids PrincipalNotFound while a new identity replicates.
				PrincipalType: new(armauthorization.PrincipalTypeServicePrincipal),
			}}, nil)
		return err
	})
	return err
}

// CreatorTag is the value of the created-by tag on a pool that aksdoctor added.
const CreatorTag = "aksdoctor"

// AddPool adds a Linux user pool. It never changes a pool that exists.
func (c *Client) AddPool(ctx context.Context, cluster arm.ID, pool arm.Pool) (Operation, error) {
	client, err := armcontainerservice.NewAgentPoolsClient(cluster.Subscription(), c.token, c.options)
	if err != nil {
		return "", err
	}
	properties := &armcontainerservice.ManagedClusterAgentPoolProfileProperties{
		Count:  new(int32(pool.Count)),
		VMSize: &pool.VMSize,
		OSType: new(armcontainerservice.OSTypeLinux),
		Mode:   new(armcontainerservice.AgentPoolModeUser),
		Tags:   map[string]*string{"created-by": new(CreatorTag)},
	}
	if pool.Subnet != "" {
		properties.VnetSubnetID = new(string(pool.Subnet))
	}
	if pool.PodSubnet != "" {
		properties.PodSubnetID = new(string(pool.PodSubnet))
	}
	if pool.PodIPMode != "" {
		properties.PodIPAllocationMode = new(armcontainerservice.PodIPAllocationMode(pool.PodIPMode))
	}
	return begin(ctx, func(ctx context.Context) error {
		_, err := client.BeginCreateOrUpdate(ctx, cluster.Group(), cluster.Name(), pool.Name,
			armcontainerservice.AgentPool{Properties: properties},
			&armcontainerservice.AgentPoolsClientBeginCreateOrUpdateOptions{IfNoneMatch: new("*")})
		return err
	})
}

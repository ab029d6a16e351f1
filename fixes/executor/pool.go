package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/text"
)

func (a poolStep) rights() []right {
	if a.Remove {
		return []right{{action: "Microsoft.ContainerService/managedClusters/agentPools/delete", scope: a.Cluster}}
	}
	return append([]right{{action: "Microsoft.ContainerService/managedClusters/agentPools/write", scope: a.Cluster}}, joins(a.Pool.Subnet, a.Pool.PodSubnet)...)
}

func (a poolStep) ready(ctx context.Context, c Clients) error {
	if _, err := readIdle(ctx, c, a.Cluster); err != nil || !a.Remove {
		return err
	}
	switch pool, err := c.Azure.Raw(ctx, a.ID()); {
	case azure.IsNotFound(err):
		return fixes.ErrAlready
	case err != nil:
		return err
	case !madeHere(pool):
		return fmt.Errorf("node pool %s is not the one that aksdoctor made, so it stays", a.Pool.Name)
	default:
		return a.unchanged(pool)
	}
}

// unchanged refuses a pool that the cluster has come to rely on since it was added.
func (a poolStep) unchanged(body []byte) error {
	var pool arm.Pool
	if json.Unmarshal([]byte(gjson.GetBytes(body, "properties").Raw), &pool) != nil || pool.Mode == "" {
		return fmt.Errorf("the reply from Azure for node pool %s is incomplete; try again", a.Pool.Name)
	}
	var change string
	switch {
	case !strings.EqualFold(pool.Mode, "User"):
		change = "become a " + pool.Mode + " pool"
	case pool.Count > a.Pool.Count:
		change = "grown to " + text.Count(pool.Count, "node")
	case pool.AutoScaling:
		change = "been given to the autoscaler"
	default:
		return nil
	}
	return fmt.Errorf("node pool %s has %s since it was added, so it stays. To delete it anyway, run: %s", a.Pool.Name, change, a.Command(""))
}

func madeHere(pool []byte) bool {
	return gjson.GetBytes(pool, "properties.tags.created-by").String() == azure.CreatorTag
}

func (a poolStep) send(ctx context.Context, c Clients) (azure.Operation, error) {
	if !a.Remove {
		operation, err := c.Azure.AddPool(ctx, a.Cluster, a.Pool)
		if clashed(err) {
			if pool, unread := c.Azure.Raw(ctx, a.ID()); unread == nil && madeHere(pool) {
				return "", nil
			}
		}
		return operation, err
	}
	if err := a.ready(ctx, c); err != nil {
		return "", unsent(err)
	}
	return c.Azure.Delete(ctx, a.ID())
}

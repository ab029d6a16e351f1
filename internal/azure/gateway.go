package azure

import (
	"context"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"k8s.io/utils/ptr"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

func (c *Client) gateways(id arm.ID) (*armnetwork.ApplicationGatewaysClient, error) {
	return armnetwork.NewApplicationGatewaysClient(id.Subscription(), c.token, c.options)
}

// BackendHealth asks the gateway to probe its servers, which takes Azure 5 to 60 seconds. It changes nothing.
func (c *Client) BackendHealth(ctx context.Context, id arm.ID) ([]arm.ServerHealth, error) {
	client, err := c.gateways(id)
	if err != nil {
		return nil, err
	}
	poller, err := client.BeginBackendHealth(ctx, id.Group(), id.Name(), nil)
	if err != nil {
		return nil, explain(err)
	}
	for pause := time.Duration(0); !poller.Done(); pause = min(pause+250*time.Millisecond, 3*time.Second) {
		if err := Sleep(ctx, pause); err != nil {
			return nil, explain(err)
		}
		response, err := poller.Poll(ctx)
		if err != nil {
			return nil, explain(err)
		}
		response.Body.Close()
	}
	result, err := poller.Result(ctx)
	if err != nil {
		return nil, explain(err)
	}
	servers := flatten(result.BackendAddressPools)
	if len(servers) == 0 {
		return nil, hollow(id)
	}
	return servers, nil
}

func flatten(pools []*armnetwork.ApplicationGatewayBackendHealthPool) []arm.ServerHealth {
	var servers []arm.ServerHealth
	for _, pool := range pools {
		for _, settings := range value(pool).BackendHTTPSettingsCollection {
			for _, server := range value(settings).Servers {
				servers = append(servers, arm.ServerHealth{
					Pool:     arm.ID(value(value(pool.BackendAddressPool).ID)).Name(),
					Settings: arm.ID(value(value(settings.BackendHTTPSettings).ID)).Name(),
					Address:  value(value(server).Address),
					Health:   string(value(value(server).Health)),
					Log:      text.Redact(value(value(server).HealthProbeLog)),
				})
			}
		}
	}
	return servers
}

func value[T any](p *T) T {
	var zero T
	return ptr.Deref(p, zero)
}

// StartGateway starts a stopped gateway.
func (c *Client) StartGateway(ctx context.Context, id arm.ID) (Operation, error) {
	client, err := c.gateways(id)
	if err != nil {
		return "", err
	}
	return begin(ctx, func(ctx context.Context) error {
		_, err := client.BeginStart(ctx, id.Group(), id.Name(), nil)
		return err
	})
}

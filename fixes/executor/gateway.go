package executor

import (
	"context"
	"fmt"

	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
)

func (s startStep) rights() []right {
	return []right{{action: "Microsoft.Network/applicationGateways/start/action", scope: s.Gateway}}
}

func (s startStep) ready(ctx context.Context, c Clients) error {
	switch gateway, err := azure.Get[arm.Gateway](ctx, c.Azure, s.Gateway); {
	case err != nil:
		return err
	case !gateway.Stopped():
		return fixes.ErrAlready
	case gateway.State.Busy():
		return fmt.Errorf("%s is busy (%s); try again when that has ended", s.Gateway.Label(), gateway.State)
	}
	return nil
}

func (s startStep) send(ctx context.Context, c Clients) (azure.Operation, error) {
	if err := s.ready(ctx, c); err != nil {
		return "", unsent(err)
	}
	return c.Azure.StartGateway(ctx, s.Gateway)
}

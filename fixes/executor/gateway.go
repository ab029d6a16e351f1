package executor

import (
	"context"
	"fmt"

	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
)

func (s startStep) rights() []right {
	return []right{{action: "Microsoft.Network/applicationGateways/start/action", scope: s.AppGateway}}
}

func (s startStep) ready(ctx context.Context, c Clients) error {
	switch gateway, err := azure.Get[arm.AppGateway](ctx, c.Azure, s.AppGateway); {
	case err != nil:
		return err
	case !gateway.Stopped():
		return fixes.ErrAlready
	case gateway.State.Busy():
		return fmt.Errorf("%s is busy (%s); try again when that has ended", s.AppGateway.Label(), gateway.State)
	}
	return nil
}

func (s startStep) send(ctx context.Context, c Clients) (azure.Operation, error) {
	if err := s.ready(ctx, c); err != nil {
		return "", unsent(err)
	}
	return c.Azure.StartGateway(ctx, s.AppGateway)
}

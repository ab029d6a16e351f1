package executor

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"aksdoctor/fixes"
	"aksdoctor/internal/azure"
)

var partTypes = map[string]string{
	"securityrules":       "Microsoft.Network/networkSecurityGroups/securityRules",
	"virtualnetworklinks": "Microsoft.Network/privateDnsZones/virtualNetworkLinks",
}

func (a partStep) rights() []right {
	if a.Remove {
		return []right{{action: partTypes[a.ID.Kind()] + "/delete", scope: a.ID.Parent()}}
	}
	return append([]right{{action: partTypes[a.ID.Kind()] + "/write", scope: a.ID.Parent()}}, joins(a.Joins...)...)
}

func (a partStep) ready(ctx context.Context, c Clients) error {
	live, err := c.Azure.Raw(ctx, a.ID)
	switch isThere := !azure.IsNotFound(err); {
	case isThere && err != nil:
		return err
	case isThere && !a.isAsPlanned(live) && a.Remove:
		return fmt.Errorf("%s has been changed since it was added, so it stays. To delete it anyway, run: %s", a.ID.Name(), a.Az)
	case isThere && !a.isAsPlanned(live):
		return fixes.MovedError{What: a.ID.Parent().Label()}
	case isThere != a.Remove:
		return fixes.ErrAlready
	}
	return nil
}

// isAsPlanned reports whether a live part has every property that the plan gives it.
func (a partStep) isAsPlanned(live []byte) bool {
	for name, wanted := range gjson.GetBytes(a.Body, "properties").Map() {
		found := gjson.GetBytes(live, "properties."+name)
		if wanted.IsObject() {
			wanted, found = wanted.Get("id"), found.Get("id")
		}
		if !strings.EqualFold(wanted.String(), found.String()) {
			return false
		}
	}
	return true
}

func (a partStep) send(ctx context.Context, c Clients) (azure.Operation, error) {
	if err := a.ready(ctx, c); err != nil {
		return "", unsent(err)
	}
	if a.Remove {
		return c.Azure.Delete(ctx, a.ID)
	}
	operation, err := c.Azure.Create(ctx, a.ID, a.Body)
	if clashed(err) && errors.Is(a.ready(ctx, c), fixes.ErrAlready) {
		return "", nil
	}
	return operation, err
}

package arm_test

import (
	"encoding/json"
	"path"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/authorization/armauthorization/v2"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/containerservice/armcontainerservice/v9"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/msi/armmsi"
	"github.com/Azure/azure-sdk-for-go/sdk/resourcemanager/network/armnetwork/v9"
	"github.com/tidwall/gjson"

	"aksdoctor/internal/arm"
)

// fill gives every field a value.
func fill(v reflect.Value) {
	switch v.Kind() {
	case reflect.String:
		v.SetString("x")
	case reflect.Bool:
		v.SetBool(true)
	case reflect.Int, reflect.Int32:
		v.SetInt(1)
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		fill(v.Elem())
	case reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		fill(v.Index(0))
	case reflect.Struct:
		for field, value := range v.Fields() {
			if field.IsExported() && field.Type != reflect.SliceOf(v.Type()) { // an error holds errors
				fill(value)
			}
		}
	default:
	}
}

func leaves(at string, value gjson.Result) []string {
	if !value.IsObject() && !value.IsArray() {
		return []string{at}
	}
	var all []string
	value.ForEach(func(key, member gjson.Result) bool {
		all = append(all, leaves(path.Join(at, key.Str), member)...)
		return true
	})
	return all
}

// The SDK's models are generated from Azure's specification, so a key that survives a trip through one is spelt right.
func TestKeysAreTheSDKs(t *testing.T) {
	// These are fields of a type that two resources share, and that only one of them has, or are newer than the SDK.
	shared := regexp.MustCompile(`(^|/)(location|tags/.*|sku/(tier|capacity))$|^properties/(probes|gatewayIPConfigurations|frontendIPConfigurations)/properties/|` +
		`^identity/principalId|permissions/condition|delegations/id|^properties/(ipPrefix|prefixLength|condition)$|addonProfiles/httpApplicationRouting|aks-managed|hostedSystemProfile`)
	for ours, theirs := range map[any]any{
		new(arm.AppGateway): new(armnetwork.ApplicationGateway), new(arm.VNet): new(armnetwork.VirtualNetwork), new(arm.SecurityGroup): new(armnetwork.SecurityGroup),
		new(arm.RouteTable): new(armnetwork.RouteTable), new(arm.PublicIP): new(armnetwork.PublicIPAddress), new(arm.LoadBalancer): new(armnetwork.LoadBalancer),
		new(arm.NATGateway): new(armnetwork.NatGateway), new(arm.WAFPolicy): new(armnetwork.WebApplicationFirewallPolicy), new(arm.Cluster): new(armcontainerservice.ManagedCluster),
		new(arm.RoleAssignment): new(armauthorization.RoleAssignment), new(arm.RoleDefinition): new(armauthorization.RoleDefinition),
		new(arm.DenyAssignment): new(armauthorization.DenyAssignment), new(arm.Identity): new(armmsi.Identity), new(arm.Federation): new(armmsi.FederatedIdentityCredential),
	} {
		fill(reflect.ValueOf(ours).Elem())
		before, _ := json.Marshal(ours)
		if err := json.Unmarshal(before, theirs); err != nil {
			t.Fatal(err)
		}
		after, _ := json.Marshal(theirs)
		for _, key := range leaves("", gjson.ParseBytes(before)) {
			if !slices.Contains(leaves("", gjson.ParseBytes(after)), key) && !shared.MatchString(key) {
				t.Errorf("%T has no %s", theirs, key)
			}
		}
	}
}

func FuzzID(f *testing.F) {
	for _, seed := range []string{"/subscriptions/s/resourceGroups/g/providers/A.B/c/d/e/f", "", "/", "//evil.example/x", "/subscriptions/../x?y", "/SUBSCRIPTIONS/s/"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, s string) {
		id := arm.ID(s)
		if strings.Contains(id.Name()+id.Kind()+id.Group()+id.Subscription(), "/") || id != "" && !id.Contains(id) || len(id.Parent()) > len(id)+1 {
			t.Errorf("%q falls apart as %q, %q and %q", id, id.Parent(), id.Kind(), id.Label())
		}
		if clean := path.Clean(s); id.Valid() && (clean != "/"+strings.Trim(s, "/") || strings.ContainsAny(s, "?#%")) {
			t.Errorf("%q is valid, but leads to %q", id, clean)
		}
	})
}

func FuzzProblem(f *testing.F) {
	f.Add(`Code="ErrorDeploying" Message="x" InnerError="Code=\"LinkedAuthorizationFailed\" Message=\"has permission to perform action 'a/write'; however, it does not have permission to perform action 'b/join/action'\""`)
	f.Add(`{"error":{"code":"A","details":[{"code":"B","details":null}]}}`)
	f.Fuzz(func(t *testing.T, line string) {
		if problem := arm.FindProblem(line); !strings.Contains(line, problem.Code) || !strings.Contains(line, problem.Message) || !strings.Contains(line, problem.LackedAction()) {
			t.Errorf("%+v is not in %q", problem, line)
		}
		if inner := arm.ParseProblem([]byte(line)).Innermost(); len(inner.Details) > 0 && inner.Details[0].Code != "" {
			t.Errorf("%+v is not innermost", inner)
		}
	})
}

func TestALinkedErrorNamesTheMissingActionLast(t *testing.T) {
	problem := arm.FindProblem(`Code="ErrorOuter" Message="x" InnerError="Code="LinkedAuthorizationFailed" Message="has permission to perform action 'a/write' on scope 's'; however, it does not have permission to perform action(s) 'b/join/action' on the linked scope(s)'t'"`)
	if problem.Code != "LinkedAuthorizationFailed" || problem.LackedAction() != "b/join/action" {
		t.Errorf("got %+v", problem)
	}
}

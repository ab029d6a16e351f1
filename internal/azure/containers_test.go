package azure_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/demo"
)

// Real replies spell IDs and types in any letter case, and some lack systemData.
func TestContainersAreReadThroughTheSDK(t *testing.T) {
	const id = "/subscriptions/s/resourcegroups/g/providers/Microsoft.ServiceNetworking/TrafficControllers/shop"
	client := serve(t, &credential{}, func(w http.ResponseWriter, r *http.Request) {
		if !strings.HasSuffix(r.URL.Path, "/trafficControllers/shop/associations") {
			t.Errorf("asked for %s", r.URL.Path)
		}
		fmt.Fprintf(w, `{"value": [
			{"id": "%[1]s/Associations/a", "systemData": {"createdAt": "2023-12-05T21:52:58.3561348Z"},
			 "properties": {"provisioningState": "Succeeded", "subnet": {"id": "/subnets/one"}}},
			{"id": "%[1]s/associations/b", "properties": {"provisioningState": "Failed"}}]}`, id)
	})
	got, err := azure.List[arm.TrafficController](t.Context(), client, id+"/associations", nil)
	if err != nil || len(got) != 2 {
		t.Fatalf("got %+v, %v", got, err)
	}
	if got[0].System.Created.Year() != 2023 || got[0].Properties.Subnet.ID != "/subnets/one" || !got[1].System.Created.IsZero() || got[1].Properties.State != arm.Failed {
		t.Errorf("got %+v", got)
	}
}

func TestASecurityPolicyIsReadWhateverTheCaseOfItsType(t *testing.T) {
	client := serve(t, &credential{}, func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, `{"value": [{"id": "/p", "properties": {"policyType": "WAF", "provisioningState": "Succeeded", "wafPolicy": {"id": "/waf"}}}]}`)
	})
	got, err := azure.List[arm.TrafficController](t.Context(), client, demo.ContainersID+"/securityPolicies", nil)
	if err != nil || len(got) != 1 || got[0].Properties.WAFPolicy.ID != "/waf" {
		t.Errorf("got %+v, %v", got, err)
	}
}

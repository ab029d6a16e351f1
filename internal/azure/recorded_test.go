package azure_test

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/demo"
)

// recorded reads a reply that was recorded from Azure through the real client. The recordings lie beside the project.
func recorded[T azure.Readable](t *testing.T, file, wrap, path string) T {
	t.Helper()
	body, err := os.ReadFile(filepath.Join("../../../shared/reference/arm-samples/egress", file))
	if err != nil {
		t.Skip("the recorded replies are not beside this checkout")
	}
	client := serve(t, &credential{}, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, wrap, body) })
	id := demo.Group.Provider("Microsoft.Network/" + path)
	if !id.IsCollection() {
		one, err := azure.Get[T](t.Context(), client, id)
		if err != nil {
			t.Fatal(err)
		}
		return *one
	}
	all, err := azure.List[T](t.Context(), client, id, nil)
	if err != nil {
		t.Fatal(err)
	}
	return all[len(all)-1]
}

func TestRecordedRepliesOnTheWayOut(t *testing.T) {
	const bare, listed = "%s", `{"value": [%s]}`
	firewall := recorded[arm.Firewall](t, "firewall-vnet-no-rules.json", bare, "azureFirewalls/f")
	group := recorded[arm.RuleGroup](t, "firewall-policy-rulecollectiongroup.json", listed, "firewallPolicies/p/ruleCollectionGroups")
	endpoint := recorded[arm.PrivateEndpoint](t, "private-endpoint-blob.json", bare, "privateEndpoints/e")
	link := recorded[arm.NetworkLink](t, "private-dns-link-fallback.json", listed, "privateDnsZones/z/virtualNetworkLinks")
	record := recorded[arm.Record](t, "private-dns-a-records.json", bare, "privateDnsZones/z/A")
	gateway := recorded[arm.NATGateway](t, "nat-gateway-unattached.json", bare, "natGateways/n")

	card, collections := firewall.Cards[0].Props, group.Collections
	for want, got := range map[string][]any{
		"10.0.0.4 AzureFirewallSubnet pubip 0": {card.PrivateIP, card.Subnet.ID.Name(), card.PublicIP.ID.Name(), len(firewall.NetworkRules)},
		"12000 10005 1000 Dnat":                {group.Priority, collections[0].Priority, collections[3].Priority, collections[0].Action.Type},
		"NatRule 128.1.1.1 www.google.com":     {collections[0].Rules[0].Type, collections[0].Rules[0].TranslatedAddress, collections[3].Rules[0].TranslatedName},
		"NetworkRule [Any ICMP] [12003 12004]": {collections[1].Rules[0].Type, collections[1].Rules[0].IPProtocols, collections[1].Rules[0].Ports},
		"[Http:12800 Https:12801] [AzureBackup HDInsight] [www.bing.com]": {
			collections[2].Rules[0].Protocols, collections[2].Rules[0].NameTags, collections[2].Rules[1].Names},
		"[{saplr000002.blob.core.windows.net [10.0.0.4]}] Approved saplr000002": {
			endpoint.Names, endpoint.Connection().State.Status, endpoint.Connection().Resource.Name()},
		"true clitestprivatednsvnet000003":              {link.FallsBack(), link.VNet.ID.Name()},
		"clitestprivatednsrecordset000006 [{10.0.0.1}]": {record.Name, record.Properties.Addresses},
		"pip prefix": {gateway.Properties.IPs[0].ID.Name(), gateway.Properties.Prefixes[0].ID.Name()},
	} {
		if fmt.Sprintln(got...) != want+"\n" {
			t.Errorf("got %v, want %s", got, want)
		}
	}
}

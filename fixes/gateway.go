package fixes

import (
	"fmt"
	"strings"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// Start starts a stopped gateway.
type Start struct {
	AppGateway arm.ID `json:"gateway"`
}

// Summary implements Step.
func (s *Start) Summary() string { return "Start " + s.AppGateway.Label() }

// Command implements Step.
func (s *Start) Command(string) string { return s.az("start") }

func (s *Start) az(verb string) string {
	return text.Command("az", "network", "application-gateway", verb, "--ids", string(s.AppGateway))
}

// Kind implements Step.
func (*Start) Kind() string { return "start" }

// Reverse implements Step.
func (s *Start) Reverse() (Step, string) {
	return nil, "Undo does not stop the gateway, since that takes every site down. To stop it: " + s.az("stop")
}

// StartGateway plans to start a gateway.
func StartGateway(id arm.ID) *Plan {
	plan := &Plan{Title: "Start the gateway", Steps: []Step{&Start{id}},
		Lasting: Lasting{Note: "Terraform does not track whether a gateway runs. If a schedule stopped it, that will do so again."}}
	return plan.Disrupts("Billing for the gateway resumes. Someone may have stopped it on purpose.")
}

// AttachRouteTable plans to give a subnet that has no route table the cluster's.
func AttachRouteTable(subnet *arm.Subnet, table arm.ID) *Plan {
	update := []string{"az", "network", "vnet", "subnet", "update", "--ids", string(subnet.ID)}
	step := &Update{What: fmt.Sprintf("Attach %s to %s", table.Label(), subnet.ID.Label()), Resource: subnet.ID,
		Az: text.Command(append(update, "--route-table", string(table))...), UndoAz: text.Command(append(update, "--remove", "routeTable")...),
		Edits: Edits{{Path: []string{"properties", "routeTable"}, To: Value(arm.Ref{ID: table})}},
		Joins: []arm.ID{table, subnet.SecurityGroup.ID}}
	plan := &Plan{Title: step.What, Steps: []Step{step}, Lasting: Lasting{
		Note: "A virtual network that lists its subnets inline loses the table at its next apply, unless it names it too.",
		Terraform: text.FormatHCL(fmt.Sprintf(`resource "azurerm_subnet_route_table_association" "pods" {
subnet_id = %[1]s
route_table_id = %[2]s
}

import {
to = azurerm_subnet_route_table_association.pods
id = %[1]s
}
`, hclID(subnet.ID), hclID(table)))}}
	return plan.Disrupts("Every route in the table then applies to everything in " + subnet.ID.Label() + ".")
}

// AGICCollections are the arguments of azurerm_application_gateway that AGIC writes.
var AGICCollections = []string{"backend_address_pool", "backend_http_settings", "frontend_port", "http_listener", "probe",
	"redirect_configuration", "request_routing_rule", "rewrite_rule_set", "ssl_certificate", "url_path_map", "tags"}

// IgnoreChanges is the lasting cure for a gateway that Terraform overwrites.
func IgnoreChanges() Lasting {
	return Lasting{
		Terraform: text.FormatHCL("resource \"azurerm_application_gateway\" \"main\" {\n# ...\n\nlifecycle {\nignore_changes = [\n" +
			strings.Join(AGICCollections, ",\n") + ",\n]\n}\n}\n"),
		Note: "Without this, the next terraform apply wipes the gateway again. Bicep has no such setting: refer to the gateway as `existing` after its first deployment."}
}

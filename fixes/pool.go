package fixes

import (
	"fmt"
	"strconv"

	"aksdoctor/internal/arm"
	"aksdoctor/internal/text"
)

// AddPool adds a user pool, or removes one that an AddPool made.
type AddPool struct {
	Cluster arm.ID   `json:"cluster"`
	Pool    arm.Pool `json:"pool"`
	Remove  bool     `json:"remove,omitzero"`
}

// ID is the pool's.
func (a *AddPool) ID() arm.ID { return a.Cluster.Child("agentPools", a.Pool.Name) }

// Summary implements Step.
func (a *AddPool) Summary() string {
	if a.Remove {
		return "Delete node pool " + a.Pool.Name + ", evicting every pod on it"
	}
	return fmt.Sprintf("Add user pool %s with %s", a.Pool.Name, text.Count(a.Pool.Count, a.Pool.VMSize+" node"))
}

// Command implements Step.
func (a *AddPool) Command(string) string {
	target := []string{"--subscription", a.Cluster.Subscription(), "--resource-group", a.Cluster.Group(), "--cluster-name", a.Cluster.Name(), "--name", a.Pool.Name}
	if a.Remove {
		return text.Command(append([]string{"az", "aks", "nodepool", "delete"}, target...)...)
	}
	target = append(target, "--mode", "User", "--node-count", strconv.Itoa(a.Pool.Count), "--node-vm-size", a.Pool.VMSize)
	if a.Pool.Subnet != "" {
		target = append(target, "--vnet-subnet-id", string(a.Pool.Subnet))
	}
	if a.Pool.PodSubnet != "" {
		target = append(target, "--pod-subnet-id", string(a.Pool.PodSubnet))
	}
	if a.Pool.PodIPMode != "" {
		target = append(target, "--pod-ip-allocation-mode", a.Pool.PodIPMode)
	}
	return text.Command(append([]string{"az", "aks", "nodepool", "add"}, target...)...)
}

// Kind implements Step.
func (*AddPool) Kind() string { return "pool" }

// Reverse implements Step.
func (a *AddPool) Reverse() (Step, string) { return &AddPool{a.Cluster, a.Pool, !a.Remove}, "" }

// AddUserPool plans one untainted Linux node, like the model pool's.
func AddUserPool(cluster *arm.Cluster, model arm.Pool) *Plan {
	taken := map[string]bool{}
	for _, pool := range cluster.Pools {
		taken[pool.Name] = true
	}
	step := &AddPool{Cluster: cluster.ID, Pool: arm.Pool{Name: "user", Count: 1, VMSize: model.Size(), Subnet: model.Subnet, PodSubnet: model.PodSubnet}}
	step.Pool.PodIPMode = model.PodIPMode
	for n := 2; taken[step.Pool.Name]; n++ {
		step.Pool.Name = fmt.Sprint("user", n)
	}
	var subnets string
	if model.Subnet != "" {
		subnets += "vnet_subnet_id = " + hclID(model.Subnet) + "\n"
	}
	if model.PodSubnet != "" {
		subnets += "pod_subnet_id = " + hclID(model.PodSubnet) + "\n"
	}
	plan := &Plan{Title: "Add an untainted user pool", Steps: []Step{step}, Lasting: Lasting{
		Note: "The add-on takes no toleration of yours, so the pool has to stay. Keep the import block if it was added here.",
		Terraform: text.FormatHCL(fmt.Sprintf(`resource "azurerm_kubernetes_cluster_node_pool" %[1]s {
name = %[1]s
kubernetes_cluster_id = azurerm_kubernetes_cluster.main.id
mode = "User"
vm_size = %[2]s
node_count = 1
%[3]s}

import {
to = azurerm_kubernetes_cluster_node_pool.%[4]s
id = %[5]s
}
`, text.HCL(step.Pool.Name), text.HCL(model.Size()), subnets, step.Pool.Name, hclID(step.ID())))}}
	return plan.Disrupts("The new " + model.Size() + " node is billed, and other Pending pods may land on it. It takes about 3 minutes.")
}

package arm

import (
	"time"
)

// TrafficController is an Application Gateway for Containers, or one of its frontends, associations or security policies.
type TrafficController struct {
	Resource
	System struct {
		Created time.Time `json:"createdAt,omitzero"`
	} `json:"systemData,omitzero"`
	Properties struct {
		State State `json:"provisioningState,omitzero"`
		// FQDN is a frontend's, Subnet an association's, and WAFPolicy a security policy's.
		WAFPolicy Ref    `json:"wafPolicy,omitzero"`
		FQDN      string `json:"fqdn,omitzero"`
		Subnet    Ref    `json:"subnet,omitzero"`
		// Hosts are where the ALB controller sends its configuration.
		Hosts []string `json:"configurationEndpoints,omitzero"`
	} `json:"properties"`
}

// Complete implements the check for hollow replies.
func (t TrafficController) Complete() bool { return t.ID != "" && t.Properties.State != "" }

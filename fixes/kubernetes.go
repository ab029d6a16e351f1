package fixes

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/tidwall/gjson"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"aksdoctor/internal/azure"
	"aksdoctor/internal/kube"
)

// Patch edits one Kubernetes object.
type Patch struct {
	What   string    `json:"what"`
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid"`
	Edits  Edits     `json:"edits"`
}

// Summary implements Step.
func (p *Patch) Summary() string { return p.What }

// Command implements Step.
func (p *Patch) Command(context string) string {
	return p.Object.Kubectl(context, "patch", "--type", "merge", "-p", string(p.Edits.mergePatch()))
}

func (*Patch) kind() string      { return "patch" }
func (p *Patch) rights() []right { return []right{{action: "patch", object: p.Object}} }

func (p *Patch) ready(ctx context.Context, c Clients) error {
	_, err := p.read(ctx, c)
	return err
}

func (p *Patch) read(ctx context.Context, c Clients) (version string, err error) {
	object, err := c.Kube.JSON(ctx, p.Object)
	if err != nil {
		return "", err
	}
	if gjson.GetBytes(object, "metadata.uid").String() != string(p.UID) {
		return "", errMoved{p.Object.String()}
	}
	return gjson.GetBytes(object, "metadata.resourceVersion").String(), p.Edits.check(object, false)
}

// attempts is how often a conditional write is tried while only other fields keep changing.
const attempts = 3

func (p *Patch) send(ctx context.Context, c Clients) (_ azure.Operation, err error) {
	for range attempts {
		var version string
		if version, err = p.read(ctx, c); err != nil {
			return "", unsent(err)
		}
		conditional := append(slices.Clone(p.Edits), Edit{Path: []string{"metadata", "resourceVersion"}, To: value(version)})
		if err = c.Kube.Patch(ctx, p.Object, conditional.mergePatch()); !apierrors.IsConflict(err) {
			break
		}
	}
	return "", err
}

func (p *Patch) reverse() (Step, string) {
	return &Patch{undoing(p.What), p.Object, p.UID, p.Edits.reversed()}, ""
}

func undoing(what string) string { return "Undo: " + what }

// Identified is an object with the UID that tells it from a successor.
type Identified struct {
	Object kube.Ref  `json:"object"`
	UID    types.UID `json:"uid"`
}

func (i Identified) delete(ctx context.Context, c Clients) error {
	err := c.Kube.Delete(ctx, i.Object, i.UID)
	if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) || apierrors.IsConflict(err) {
		return errAlready
	}
	return err
}

// Restart deletes AGIC's pods, which its Deployment replaces. AKS would revert an edit of the add-on's Deployment.
type Restart struct {
	alwaysReady
	Deployment string       `json:"deployment"`
	Pods       []Identified `json:"pods"`
}

// Summary implements Step.
func (r *Restart) Summary() string { return "Restart AGIC (" + r.Deployment + ")" }

// Command implements Step.
func (r *Restart) Command(context string) string {
	var commands []string
	for _, pod := range r.Pods {
		commands = append(commands, pod.Object.Kubectl(context, "delete"))
	}
	return strings.Join(commands, " && ")
}

func (*Restart) kind() string { return "restart" }

func (r *Restart) rights() []right {
	var rights []right
	for _, pod := range r.Pods {
		rights = append(rights, right{action: "delete", object: pod.Object})
	}
	return rights
}

func (r *Restart) send(ctx context.Context, c Clients) (azure.Operation, error) {
	outcome := errAlready
	for _, pod := range r.Pods {
		switch err := pod.delete(ctx, c); {
		case err == nil:
			outcome = nil
		case !errors.Is(err, errAlready):
			return "", err
		}
	}
	return "", outcome
}

func (*Restart) reverse() (Step, string) {
	return nil, "What AGIC writes to the gateway after a restart cannot be undone."
}

// Delete removes one Kubernetes object for good.
type Delete struct {
	alwaysReady
	Identified
	Caveat string `json:"caveat"`
}

// Summary implements Step.
func (d *Delete) Summary() string { return "Delete " + d.Object.String() }

// Command implements Step.
func (d *Delete) Command(context string) string { return d.Object.Kubectl(context, "delete") }

func (*Delete) kind() string              { return "delete" }
func (d *Delete) rights() []right         { return []right{{action: "delete", object: d.Object}} }
func (d *Delete) reverse() (Step, string) { return nil, d.Caveat }

func (d *Delete) send(ctx context.Context, c Clients) (azure.Operation, error) {
	return "", d.delete(ctx, c)
}

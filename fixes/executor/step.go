package executor

import (
	"context"

	"aksdoctor/fixes"
	"aksdoctor/internal/arm"
	"aksdoctor/internal/azure"
	"aksdoctor/internal/kube"
	"aksdoctor/internal/kubeclient"
)

// Clients are the two sides. Kube is nil where there is no kubeconfig.
type Clients struct {
	Kube  *kubeclient.Client
	Azure *azure.Client
}

// sender carries out one kind of step.
type sender interface {
	// rights lists what the caller must be allowed.
	rights() []right
	// ready reads the target and refuses if it is busy or has moved. It writes nothing.
	ready(context.Context, Clients) error
	// send writes. It returns fixes.ErrAlready if there was nothing to write.
	send(context.Context, Clients) (azure.Operation, error)
}

type (
	grantStep struct {
		*fixes.Grant
		alwaysReady
	}
	restartStep struct {
		*fixes.Restart
		alwaysReady
	}
	deleteStep struct {
		*fixes.Delete
		alwaysReady
	}
	createStep struct{ *fixes.Create }
	patchStep  struct{ *fixes.Patch }
	updateStep struct{ *fixes.Update }
	poolStep   struct{ *fixes.AddPool }
	startStep  struct{ *fixes.Start }
	partStep   struct{ *fixes.AddPart }
)

func senderOf(step fixes.Step) sender {
	switch step := step.(type) {
	case *fixes.Grant:
		return grantStep{Grant: step}
	case *fixes.Restart:
		return restartStep{Restart: step}
	case *fixes.Delete:
		return deleteStep{Delete: step}
	case *fixes.Create:
		return createStep{step}
	case *fixes.Patch:
		return patchStep{step}
	case *fixes.Update:
		return updateStep{step}
	case *fixes.AddPool:
		return poolStep{step}
	case *fixes.AddPart:
		return partStep{step}
	case *fixes.Start:
		return startStep{step}
	}
	panic("no sender for a step of kind " + step.Kind())
}

// right is an ARM action at a scope, or a Kubernetes verb on an object.
type right struct {
	action string
	scope  arm.ID
	object kube.Ref
	// linked says that the scope is only referred to, so a lock on it does not matter.
	linked bool
}

// alwaysReady is for steps whose write carries its own precondition.
type alwaysReady struct{}

func (alwaysReady) ready(context.Context, Clients) error { return nil }

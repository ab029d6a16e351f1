package cli

import (
	"cmp"
	"context"

	"github.com/spf13/cobra"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"aksdoctor/internal/doctor"
	"aksdoctor/internal/manifest"
)

func (a *App) manifestFlag(cmd *cobra.Command) {
	cmd.Flags().StringArrayVarP(&a.manifests, "filename", "f", nil,
		"judge the cluster as if these manifests were applied: a `FILE`, a folder, or - for stdin; may be repeated")
}

// preview diagnoses the cluster with the manifests of -f laid over it. Without -f, both of its sides are the live one.
func (a *App) preview(ctx context.Context) (*doctor.Preview, error) {
	if len(a.manifests) == 0 {
		_, live, err := a.diagnose(ctx)
		return &doctor.Preview{Live: live, Applied: live}, err
	}
	a.filter.Skip = append(a.filter.Skip, doctor.HealthCheck) // it is slow, and says nothing of what is not applied yet
	d, err := a.open(ctx)
	if err != nil {
		return nil, err
	}
	// Here -n is the manifests' namespace. What they break elsewhere must still be shown.
	namespace := d.Filter.Namespace
	if d.Filter.Namespace = ""; d.Executor.Kube != nil {
		namespace = cmp.Or(namespace, d.Executor.Kube.Namespace)
	}
	set, err := interruptibly(ctx, func() (*manifest.Set, error) {
		return manifest.Read(a.manifests, a.In, cmp.Or(namespace, metav1.NamespaceDefault))
	})
	if err != nil {
		return nil, err
	}
	options := doctor.Options{Question: a.question}
	live, err := d.Examine(ctx, options)
	if err != nil {
		return nil, err
	}
	return d.Preview(ctx, live, set, options)
}

// interruptibly lets Ctrl-C end work that takes no context, such as a read of stdin. The program exits soon after.
func interruptibly[T any](ctx context.Context, work func() (T, error)) (T, error) {
	var value T
	done := make(chan error, 1)
	go func() {
		var err error
		value, err = work()
		done <- err
	}()
	select {
	case err := <-done:
		return value, err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

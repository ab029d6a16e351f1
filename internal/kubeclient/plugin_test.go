//go:build unix

package kubeclient_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"aksdoctor/internal/kubeclient"
)

// connect returns a client whose sign-in plugin is a shell script.
func connect(t *testing.T, script string) (*kubeclient.Client, *kubeclient.Plugins) {
	t.Helper()
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer from-plugin" {
			w.WriteHeader(http.StatusUnauthorized)
		}
		fmt.Fprint(w, `{"groups":[{"name":"apps"}]}`)
	}))
	t.Cleanup(server.Close)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	config := fmt.Sprintf(`
current-context: c
contexts: [{name: c, context: {cluster: c, user: u}}]
clusters: [{name: c, cluster: {server: %q, insecure-skip-tls-verify: true}}]
users: [{name: u, user: {exec: {apiVersion: client.authentication.k8s.io/v1beta1, command: sh, args: [-c, %q]}}}]`, server.URL, script)
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		t.Fatal(err)
	}
	plugins := kubeclient.NewPlugins(t.Context())
	t.Cleanup(plugins.Stop)
	client, err := kubeclient.Connect(kubeclient.Options{Kubeconfig: path, Plugins: plugins})
	if err != nil {
		t.Fatal(err)
	}
	return client, plugins
}

func TestAPluginsPromptIsPassedOnAndOutlivesARead(t *testing.T) {
	entered := filepath.Join(t.TempDir(), "entered")
	client, plugins := connect(t, `echo "enter the code F00BAR" >&2; until [ -e `+entered+` ]; do sleep 0.02; done; echo '{"status":{"token":"from-plugin"}}'`)
	ctx, giveUp := context.WithCancel(t.Context())
	var prompt string
	go func() {
		prompt = <-plugins.Said
		giveUp()
	}()
	if _, err := client.Groups(ctx); err == nil || prompt != "enter the code F00BAR" {
		t.Fatalf("got %v, and the prompt %q", err, prompt)
	}
	if err := os.WriteFile(entered, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	if end := <-plugins.Said; end != "" {
		t.Fatalf("it ran again, and said %q", end)
	}
	if _, err := client.Groups(t.Context()); err != nil {
		t.Error(err)
	}
}

func TestAFailingPluginIsQuoted(t *testing.T) {
	client, plugins := connect(t, `printf 'no \033[2J such tenant' >&2; exit 1`)
	go plugins.Relay(func(string) {})
	if _, err := client.Groups(t.Context()); err == nil || !strings.Contains(err.Error(), "such tenant") || strings.Contains(err.Error(), "\033") {
		t.Errorf("got %q", err)
	}
}

func TestStopEndsAWaitingPlugin(t *testing.T) {
	client, plugins := connect(t, `echo $$ >&2; exec sleep 600`)
	go func() { _, _ = client.Groups(t.Context()) }()
	pid, _ := strconv.Atoi(<-plugins.Said)
	plugins.Stop()
	if err := syscall.Kill(pid, 0); pid == 0 || !errors.Is(err, syscall.ESRCH) {
		t.Errorf("process %d: %v", pid, err)
	}
}

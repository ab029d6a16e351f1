package checks_test

import (
	"os/exec"
	"strings"
	"testing"
)

func TestPackagesKeepToTheirLayers(t *testing.T) {
	for _, c := range []struct {
		packages, field string
		banned          []string
	}{
		{"./...", ".Deps", []string{"internal/kubeclient", "internal/azure", "fixes/executor", "client-go/rest"}},
		{"../tui", ".Imports", []string{"internal/traffic/"}},
		{"../internal/trace", ".Imports", []string{"internal/traffic/"}},
	} {
		imports, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{"+c.field+"}}", c.packages).Output()
		if err != nil || !strings.Contains(string(imports), "aksdoctor/") {
			t.Fatalf("go list %s: %v", c.packages, err)
		}
		for _, banned := range c.banned {
			if strings.Contains(string(imports), banned) {
				t.Errorf("%s imports %s", c.packages, banned)
			}
		}
	}
}

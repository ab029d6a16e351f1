//go:build e2e

package all_test

import (
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/kballard/go-shellquote"

	"aksdoctor/internal/lists"
	"aksdoctor/internal/text"
)

// needsExtension starts the commands of the azure-firewall extension, which cannot be installed without a network.
const needsExtension = "az network firewall"

// commandsOf lists the az and kubectl commands that the faulty fixtures print, one of each shape.
func commandsOf(t *testing.T) map[string][]string {
	t.Helper()
	commands := map[string][]string{}
	for _, f := range fixtures {
		_, _, d := f.build(t, f.fault)
		for _, finding := range d.Findings {
			lines := strings.Split(finding.Snippet, "\n")
			if finding.Fix != nil {
				for _, plan := range append(finding.Fix.Choices, finding.Fix) {
					lines = append(lines, plan.Commands()...)
				}
			}
			for _, line := range lines {
				if words, err := shellquote.Split(line); err == nil && len(words) > 0 && (words[0] == "az" || words[0] == "kubectl") {
					commands[shapeOf(words)] = words
				}
			}
		}
	}
	return commands
}

func shapeOf(words []string) string {
	isFlag := func(word string) bool { return strings.HasPrefix(word, "-") }
	verbs := words[:slices.IndexFunc(words, isFlag)]
	if words[0] == "kubectl" {
		verbs = words[:3]
	}
	return strings.Join(slices.Concat(verbs, lists.Where(words, isFlag)), " ")
}

func TestAzAndKubectlParseEveryCommand(t *testing.T) {
	// Nothing is signed in, and anything that tried the network would end at this server.
	nowhere := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(nowhere.Close)
	commands := commandsOf(t)
	settings := t.TempDir()
	if len(commands) < 20 {
		t.Fatalf("only %d shapes of command were found", len(commands))
	}
	for shape, words := range commands {
		t.Run(shape, func(t *testing.T) {
			t.Parallel()
			if strings.HasPrefix(shape, needsExtension) {
				t.Skip("it needs an extension of az")
			}
			if words[0] == "kubectl" {
				words = append(words, "--help") // it parses the flags first
			}
			cmd := exec.CommandContext(t.Context(), words[0], words[1:]...)
			cmd.Env = append(os.Environ(), "AZURE_CONFIG_DIR="+settings, "AZURE_CORE_COLLECT_TELEMETRY=0", "AZURE_EXTENSION_USE_DYNAMIC_INSTALL=no",
				"HTTPS_PROXY="+nowhere.URL, "HTTP_PROXY="+nowhere.URL, "NO_PROXY=", "https_proxy="+nowhere.URL, "http_proxy="+nowhere.URL, "no_proxy=")
			output, err := cmd.CombinedOutput()
			gotToSignIn := words[0] == "az" && text.ContainsAny(string(output), "az login", "not found. Check the spelling",
				"must be global non-reserved") // it has parsed the fixtures' addresses, which are those for documentation
			if err != nil && (!gotToSignIn || text.ContainsAny(string(output), "unrecognized arguments", "arguments are required", "misspelled")) {
				t.Errorf("%v\n%s", words, output)
			}
		})
	}
}

//go:build e2e

package terraform_test

import (
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/txtar"

	"aksdoctor/internal/demo/demotest"
	"aksdoctor/internal/terraform"
)

// The cases leave out required arguments, so the provider must only find nothing new once they are mended.
func TestTheProviderAcceptsEveryMendedSource(t *testing.T) {
	archive, err := txtar.ParseFile("testdata/source.txtar")
	if err != nil {
		t.Fatal(err)
	}
	// Only azurerm is at hand, so the other providers' resources become OpenTofu's own.
	others := strings.NewReplacer(`"helm_release"`, `"terraform_data"`, `"null_resource"`, `"terraform_data"`, `"azapi_update_resource"`, `"terraform_data"`)
	var mended []string
	for _, f := range archive.Files {
		if path.Base(f.Name) == "want" && strings.Contains(string(f.Data), "!") {
			mended = append(mended, path.Dir(f.Name))
		}
	}
	problems := func(mend bool) []string {
		dir, root := unpack(t, archive.Files, savings["clean"]), ""
		for _, name := range mended {
			if options := (terraform.Options{Path: filepath.Join(dir, name)}); mend {
				mendAll(t, options, analyze(t, options), savings["clean"])
			}
			root += fmt.Sprintf("module %q {\nsource = \"./%[1]s\"\n", name)
			for _, variable := range map[string][]string{"unknown-for-each": {"sites = {}"}, "no-role-at-all": {`subnet = ""`}}[name] {
				root += variable + "\n"
			}
			root += "}\n"
		}
		files := []txtar.File{{Name: "main.tf", Data: []byte(root)}}
		for _, f := range archive.Files {
			source, _ := os.ReadFile(filepath.Join(dir, f.Name)) // it has just been written
			files = append(files, txtar.File{Name: strings.ToLower(f.Name), Data: []byte(others.Replace(string(source)))})
		}
		return demotest.Validate(t, unpack(t, files, savings["clean"]))
	}
	before := problems(false)
	for _, problem := range problems(true) {
		if !slices.Contains(before, problem) {
			t.Error(problem)
		}
	}
}

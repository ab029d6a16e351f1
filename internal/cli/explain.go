package cli

import (
	"cmp"
	"slices"

	"github.com/spf13/cobra"

	"aksdoctor/checks"
	"aksdoctor/checks/all"
	"aksdoctor/internal/config"
	"aksdoctor/internal/report"
	"aksdoctor/internal/terraform"
)

// Docs lists every check's manual page: the cluster's in the order of their IDs, then Terraform's.
func Docs() []checks.Doc {
	var docs []checks.Doc
	for _, check := range all.Checks {
		docs = append(docs, check.Doc)
	}
	slices.SortFunc(docs, func(a, b checks.Doc) int { return cmp.Compare(a.ID, b.ID) })
	return append(docs, terraform.Docs()...)
}

func checkIDs() []string {
	var ids []string
	for _, doc := range Docs() {
		ids = append(ids, doc.ID)
	}
	return ids
}

func (a *App) explainCommand() *cobra.Command {
	return &cobra.Command{
		Use: "explain [CHECK]", Short: "List the checks, or say what one reads, means and fixes", Args: arguments(0, 1), ValidArgs: checkIDs(),
		Example: "  aksdoctor explain gateway-config-overwritten",
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				rows := [][]string{{"CHECK", "PASSES WHEN"}}
				for _, doc := range Docs() {
					rows = append(rows, []string{doc.ID, doc.Title})
				}
				return a.output().Table(rows)
			}
			id, err := config.CheckID(args[0], checkIDs())
			if err != nil {
				return err
			}
			return a.output().Page(func(page *report.Page) {
				page.Line("", report.Bold.Render(id))
				page.Doc(Docs()[slices.Index(checkIDs(), id)])
			})
		},
	}
}

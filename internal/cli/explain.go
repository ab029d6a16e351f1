package cli

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"aksdoctor/checks"
	"aksdoctor/checks/all"
	"aksdoctor/internal/config"
	"aksdoctor/internal/lists"
	"aksdoctor/internal/report"
	"aksdoctor/internal/terraform"
	"aksdoctor/internal/text"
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

// explain finds a check by its ID, or else those that go with a symptom or a word.
func explain(topic string) ([]checks.Doc, error) {
	id, err := config.CheckID(topic, checkIDs())
	found := lists.Where(Docs(), func(doc checks.Doc) bool {
		about := strings.Join([]string{doc.ID, doc.Title, doc.Means, checks.Symptoms(doc.ID)}, " ")
		return doc.ID == id || err != nil && text.ContainsAny(about, strings.ReplaceAll(topic, "time-out", "timeout"))
	})
	if len(found) == 0 {
		return nil, err
	}
	return found, nil
}

func (a *App) explainCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "explain [CHECK | SYMPTOM]", Short: "List the checks, or say what one reads, means and fixes", Args: arguments(0, 1), ValidArgs: checkIDs(),
		Example: "  aksdoctor explain gateway-config-overwritten\n  aksdoctor explain 502\n  aksdoctor explain nsg",
		RunE: func(_ *cobra.Command, args []string) error {
			docs, err := explain(strings.Join(args, ""))
			switch {
			case err != nil:
				return err
			case a.output().Format == report.JSON:
				return a.output().JSON(map[string]any{"checks": docs})
			case len(docs) == 1:
				return a.output().Page(func(page *report.Page) {
					page.Line("", report.Bold.Render(docs[0].ID))
					page.Doc(docs[0])
				})
			}
			rows := [][]string{{"CHECK", "PASSES WHEN"}}
			for _, doc := range docs {
				rows = append(rows, []string{doc.ID, doc.Title})
			}
			return a.output().Table(rows)
		},
	}
	a.outputFlag(cmd, report.Text, report.JSON)
	return cmd
}

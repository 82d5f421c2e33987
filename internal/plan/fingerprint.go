package plan

import (
	"fmt"
	"slices"
	"strings"
)

// Fingerprint returns a text that two plans share only if they compute the same in
// the same way. Unlike Explain it knows an input's column by its number, a scanned
// column by the id that ids gives it, and a table by the order in which Walk first meets
// it. So it survives changes to a table's other columns, and its renaming or replacement.
func Fingerprint(p *Plan, ids func(*Scan) []int) string {
	var out strings.Builder
	var tables []uint64
	Walk(p.Root, func(n Node) {
		if scan, ok := n.(*Scan); ok {
			stable, all := *scan, ids(scan)
			if !slices.Contains(tables, scan.Table) {
				tables = append(tables, scan.Table)
			}
			stable.Table, stable.Name, stable.Select = uint64(slices.Index(tables, scan.Table)), "", nil
			for _, column := range scan.Select {
				stable.Select = append(stable.Select, all[column])
			}
			n = &stable
		}
		fmt.Fprintln(&out, len(n.Inputs()), describe(n))
	})
	fmt.Fprintln(&out, list(p.Root.Columns(), typedName), p.HasKey, p.Key)
	return out.String()
}

package plan

import (
	"fmt"
	"strings"
)

// Fingerprint returns a text that two plans share only if they compute the same in
// the same way. Unlike Explain it knows a scanned column by the id that ids gives
// it, so it survives changes to the table's other columns.
func Fingerprint(p *Plan, ids func(*Scan) []int) string {
	var out strings.Builder
	Walk(p.Root, func(n Node) {
		if scan, ok := n.(*Scan); ok {
			stable, all := *scan, ids(scan)
			stable.Select = nil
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

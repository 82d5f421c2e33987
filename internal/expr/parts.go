package expr

import "slices"

// Parts returns the usual name of the function or operator that e applies, and
// its arguments after conversion. The name is empty for a column or a constant.
func Parts(e Expr) (name string, args []Expr) {
	if c, ok := e.(*call); ok {
		return c.name, slices.Clone(c.args)
	}
	return "", nil
}

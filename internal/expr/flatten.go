package expr

// FlattenOptions are the arguments of FLATTEN besides its input.
type FlattenOptions struct {
	Path      string // where in the input to start
	Outer     bool   // an input with no elements gives one row of NULLs
	Recursive bool
	Mode      string // OBJECT, ARRAY or BOTH
}

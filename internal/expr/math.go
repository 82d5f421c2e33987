package expr

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"math/rand/v2"
	"sync/atomic"

	"freshet/internal/types"
)

var errUndefined = errors.New("the result is undefined or out of range")

func mathFunctions() []function {
	floats, integers := []class{asFloat}, []class{func(e Expr) (Expr, error) { return asNumberType(e, types.Integer()) }}
	return []function{
		{"ABS", "x", []class{Numeric}, bindAbs, "The magnitude, in the type of `x`."},
		{"SIGN", "x", []class{asFloat}, total(types.Decimal(1, 0), func(f *frame, i int) error {
			f.out.AppendInt(order(f.args[0].int(i), 0)) // a FLOAT's bits have its sign
			return nil
		}), "-1, 0 or 1."},
		{"SQRT", "x", floats, unaryFloat(math.Sqrt), "The square root, as a FLOAT."},
		{"CBRT", "x", floats, unaryFloat(math.Cbrt), "The cube root."},
		{"SQUARE", "x", floats, unaryFloat(func(x float64) float64 { return x * x }), "`x * x`, as a FLOAT."},
		{"POWER, POW", "x, y", floats, binaryFloat(math.Pow), "`x` to the power `y`, as a FLOAT."},
		{"EXP", "x", floats, unaryFloat(math.Exp), "e to the power `x`."},
		{"LN", "x", floats, unaryFloat(math.Log), "The natural logarithm."},
		{"LOG", "base, x", floats, binaryFloat(logarithm), "The logarithm to a base."},
		{"SIN", "x", floats, unaryFloat(math.Sin), "The sine of radians."},
		{"COS", "x", floats, unaryFloat(math.Cos), "The cosine of radians."},
		{"TAN", "x", floats, unaryFloat(math.Tan), "The tangent of radians."},
		{"ASIN", "x", floats, unaryFloat(math.Asin), "The inverse sine."},
		{"ACOS", "x", floats, unaryFloat(math.Acos), "The inverse cosine."},
		{"ATAN", "x", floats, unaryFloat(math.Atan), "The inverse tangent."},
		{"ATAN2", "y, x", floats, binaryFloat(math.Atan2), "The angle of a point."},
		{"RADIANS", "x", floats, unaryFloat(func(x float64) float64 { return x / 180 * math.Pi }), "Degrees to radians."},
		{"DEGREES", "x", floats, unaryFloat(func(x float64) float64 { return x / math.Pi * 180 }), "Radians to degrees."},
		{"PI", "", nil, total(floatType, func(f *frame, _ int) error { f.out.AppendFloat(math.Pi); return nil }), "3.141592653589793"},
		{"BITAND", "a, b", integers, bitwise(func(a, b int64) int64 { return a & b }), "Bitwise AND of 64-bit integers."},
		{"BITOR", "a, b", integers, bitwise(func(a, b int64) int64 { return a | b }), "Bitwise OR of 64-bit integers."},
		{"BITXOR", "a, b", integers, bitwise(func(a, b int64) int64 { return a ^ b }), "Bitwise XOR of 64-bit integers."},
	}
}

func bindAbs(name string, args []Expr) (Expr, error) {
	return total(args[0].Type(), func(f *frame, i int) error {
		if x := f.args[0]; x.Type.Kind == types.Float {
			f.out.AppendFloat(math.Abs(x.float(i)))
		} else {
			f.out.AppendInt128(x.wide(i).Abs())
		}
		return nil
	})(name, args)
}

func logarithm(base, x float64) float64 {
	if base <= 0 {
		return math.NaN()
	}
	result := math.Log2(x) / math.Log2(base)
	if whole := math.Round(result); math.Pow(base, whole) == x && base != 1 {
		return whole
	}
	return result
}

func unaryFloat(apply func(x float64) float64) binder {
	return binaryFloat(func(x, _ float64) float64 { return apply(x) })
}

// binaryFloat binds a function that fails where finite arguments give a result
// that is not finite.
func binaryFloat(apply func(x, y float64) float64) binder {
	finite := func(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }
	return func(name string, args []Expr) (Expr, error) {
		return fallible(floatType, func(f *frame, i int) error {
			x, y := f.args[0].float(i), f.args[len(f.args)-1].float(i)
			result := apply(x, y)
			if !finite(result) && finite(x) && finite(y) {
				return fmt.Errorf("%s of %s: %w", name, f.args[0].quote(i), errUndefined)
			}
			f.out.AppendFloat(result)
			return nil
		})(name, args)
	}
}

func bitwise(apply func(a, b int64) int64) binder {
	return fallible(types.Decimal(19, 0), func(f *frame, i int) error {
		a, aFits := types.Narrow(f.args[0].wide(i))
		b, bFits := types.Narrow(f.args[1].wide(i))
		if !aFits || !bFits {
			return errors.New("a bitwise operand does not fit 64 bits")
		}
		f.out.AppendInt(apply(a, b))
		return nil
	})
}

func randomFunctions() []function {
	return []function{
		{"RANDOM", "[seed]", []class{asInteger}, bindRandom, "A random 64-bit integer for each row. A constant seed repeats the same numbers, though not always on the same rows. Volatile."},
		{"UNIFORM", "low, high, random", []class{Numeric}, bindUniform, "A value from `low` to `high`, both included, that depends only on `random`. The bounds are constants and give the type."},
	}
}

// scramble maps distinct integers to distinct, evenly spread ones.
func scramble(x uint64) uint64 {
	const odd = 0x9E3779B97F4A7C15 // 2^64 over the golden ratio
	for range 3 {
		x = (x + 1) * odd
		x ^= x >> 32
	}
	return x
}

func bindRandom(name string, args []Expr) (Expr, error) {
	start := rand.Uint64()
	if len(args) > 0 {
		seed, ok := constantInt(args[0])
		if !ok {
			return nil, errors.New("the seed must be a constant")
		}
		start = scramble(uint64(seed))
	}
	var drawn atomic.Uint64
	return &call{name: name, typ: types.Decimal(19, 0), args: args, volatile: true, kernel: func(f *frame) {
		first, out := start+drawn.Add(uint64(f.n))-uint64(f.n), f.ints()
		for i := range out {
			out[i] = int64(scramble(first + uint64(i)))
		}
	}}, nil
}

func bindUniform(name string, args []Expr) (Expr, error) {
	bounds, err := Unify(args[:2]...)
	if err != nil {
		return nil, err
	}
	low, high := AsConstant(bounds[0]), AsConstant(bounds[1])
	switch {
	case low == nil || high == nil || low.IsNull(0) || high.IsNull(0) || low.Wide != nil || high.Wide != nil:
		return nil, errors.New("the bounds must be constants of at most 18 digits")
	case low.Compare(0, high, 0) > 0:
		return nil, errors.New("the lower bound is above the upper")
	}
	return total(low.Type, func(f *frame, i int) error {
		from, to, random := f.args[0], f.args[1], scramble(f.args[2].wide(i).LowBits())
		if f.typ.Kind == types.Float {
			share := float64(random>>11) / (1 << 53)
			f.out.AppendFloat(from.float(i) + share*(to.float(i)-from.float(i)))
			return nil
		}
		if span := uint64(to.int(i)-from.int(i)) + 1; span != 0 {
			random, _ = bits.Mul64(random, span)
		}
		f.out.AppendInt(from.int(i) + int64(random))
		return nil
	})(name, append(bounds, args[2]))
}

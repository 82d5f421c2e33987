// Package configs holds example settings and pipelines.
package configs

import _ "embed" // for shop

//go:embed shop.sql
var shop string

// Shop returns the SQL of the demo's pipeline.
func Shop() string { return shop }

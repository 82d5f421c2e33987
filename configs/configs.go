// Package configs holds example settings and pipelines.
package configs

import _ "embed" // for Shop

// Shop is the SQL of the demo's pipeline.
//
//go:embed shop.sql
var Shop string

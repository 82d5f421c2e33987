// Package durability holds the tests that stored data outlives its process: a
// simulation of power cuts, and the data directories of earlier builds.
package durability

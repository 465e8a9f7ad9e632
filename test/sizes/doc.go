// Package sizes shows on real file systems that a volume of the suggested size holds its data. `make test` runs a few
// cases, and `make test-sizes` all.
package sizes

// Package cache tests the cache, the catalog and copies of claims: the shipped controller under its shipped
// RBAC, on the real control plane with the real provisioner and snapshotter. The pods are played.
package cache

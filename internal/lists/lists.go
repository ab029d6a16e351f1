// Package lists holds the few operations on slices that the standard library lacks.
package lists

import (
	"iter"
	"slices"
)

// Where returns the items that pass a test, and leaves its input as it is.
func Where[T any](items []T, keep func(T) bool) []T {
	var kept []T
	for _, item := range items {
		if keep(item) {
			kept = append(kept, item)
		}
	}
	return kept
}

// First returns the first item that passes a test.
func First[T any](items []T, matches func(T) bool) (T, bool) {
	if i := slices.IndexFunc(items, matches); i >= 0 {
		return items[i], true
	}
	var none T
	return none, false
}

// Group gathers items by a key, and yields the groups in the order in which their keys first came.
func Group[K comparable, V any](items []V, key func(V) K) iter.Seq2[K, []V] {
	var order []K
	groups := map[K][]V{}
	for _, item := range items {
		k := key(item)
		if groups[k] == nil {
			order = append(order, k)
		}
		groups[k] = append(groups[k], item)
	}
	return func(yield func(K, []V) bool) {
		for _, k := range order {
			if !yield(k, groups[k]) {
				return
			}
		}
	}
}

// Distinct leaves out empty and repeated items, and keeps the order.
func Distinct[T comparable](items []T) []T {
	var empty T
	seen := map[T]bool{empty: true}
	return Where(items, func(item T) bool {
		repeated := seen[item]
		seen[item] = true
		return !repeated
	})
}

// Without returns the items that are not in a sorted list.
func Without(items, sorted []string) []string {
	return Where(items, func(item string) bool {
		_, found := slices.BinarySearch(sorted, item)
		return !found
	})
}

// WithEntry sets an entry of a map, which may be nil, and returns the map.
func WithEntry[V any](entries map[string]V, key string, value V) map[string]V {
	if entries == nil {
		entries = map[string]V{}
	}
	entries[key] = value
	return entries
}

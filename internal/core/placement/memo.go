package placement

// memo is a result, and the key that it was computed at. The zero key must never be asked for.
type memo[K comparable, V any] struct {
	key   K
	value V
}

// get calls compute unless the result for this key is known.
func (m *memo[K, V]) get(key K, compute func() V) V {
	if m.key != key {
		m.value = compute()
		m.key = key
	}
	return m.value
}

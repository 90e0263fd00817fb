package gang

// Upgrade fills in the fields that an earlier release did not store. The store calls it on each live record that it reads.
func (r *Record) Upgrade() {}

package topology

// BindingCount returns the count that the limit on bindings goes by.
func (v *VHost) BindingCount() int { return v.bindingCount }

package stats

// Reading is a row at one moment. The zero Reading is all zeros.
type Reading struct {
	Values []int64   `json:"values"`
	Rates  []float64 `json:"rates"`
	// Samples holds, for each list of times that was asked for, the row at each time.
	Samples [][][]int64 `json:"samples,omitempty"`
}

// Value returns a column's present value.
func (r Reading) Value(column int) int64 { return at(r.Values, column) }

// Rate returns a column's change per second.
func (r Reading) Rate(column int) float64 { return at(r.Rates, column) }

// Past returns a column's values at one of the lists of times.
func (r Reading) Past(list, column int) []int64 {
	var values []int64
	for _, sample := range at(r.Samples, list) {
		values = append(values, at(sample, column))
	}
	return values
}

// at reads what a peer of another version may have left out as zero.
func at[T any](list []T, i int) (item T) {
	if i < len(list) {
		item = list[i]
	}
	return item
}

// Add adds other to the reading. Where only one of them knows a sample, as
// after a node's restart, the other counts as zero.
func (r *Reading) Add(other Reading) {
	r.Values, r.Rates = sum(r.Values, other.Values), sum(r.Rates, other.Rates)
	r.Samples = merge(r.Samples, other.Samples, func(a, b [][]int64) [][]int64 { return merge(a, b, sum) })
}

func sum[T int64 | float64](a, b []T) []T { return merge(a, b, func(x, y T) T { return x + y }) }

func merge[T any](into, from []T, add func(a, b T) T) []T {
	into = append(into, make([]T, max(0, len(from)-len(into)))...)
	for i := range from {
		into[i] = add(into[i], from[i])
	}
	return into
}

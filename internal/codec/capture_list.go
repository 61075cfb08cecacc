package codec

import "slices"

// listItemWork is that of an item with a few fields.
const listItemWork = 4

// FixedList is List for a list that can be long, and that changes only by appending and by slicing
// items off its front. A Capture shares it.
func FixedList[T any](c *Coder, list *[]T, each func(*Coder, *T)) { longList(c, list, false, each) }

// ChangingList is List for a list that can be long. A Capture copies it, but not what its items point to.
func ChangingList[T any](c *Coder, list *[]T, each func(*Coder, *T)) { longList(c, list, true, each) }

func longList[T any](c *Coder, list *[]T, changing bool, each func(*Coder, *T)) {
	if !c.Postpones(len(*list)) {
		List(c, list, func(item *T) { each(c, item) })
		return
	}
	items := *list
	if changing {
		items = slices.Clone(items)
	}
	c.WriteCount(len(items))
	c.Later(func(out *Capture) {
		for i := 0; i < len(items) && out.Spend(listItemWork); i++ {
			each(out.Out(), &items[i])
		}
	}, nil)
}

// FixedBytes is Bytes for bytes that change as a FixedList does.
func (c *Coder) FixedBytes(v *[]byte) {
	const bytesPerItem, pieceBytes = 32, 16 << 10
	if !c.Postpones((len(*v) + bytesPerItem - 1) / bytesPerItem) {
		c.Bytes(v)
		return
	}
	data := *v
	c.WriteCount(len(data))
	c.Later(func(out *Capture) {
		for piece := range slices.Chunk(data, pieceBytes) {
			if !out.Write(&Draft{data: piece}) {
				return
			}
		}
	}, nil)
}

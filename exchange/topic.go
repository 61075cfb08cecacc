package exchange

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/pmap"
)

// topicNode is a node of the trie of patterns; nil is the empty trie.
type topicNode struct {
	words    pmap.Map[string, *topicNode]
	one      *topicNode // After "*".
	many     *topicNode // After "#".
	bindings boundSet   // Those whose pattern ends here.
}

// splitTopic counts empty words, except that the empty key has no words at all.
func splitTopic(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

// edit returns a trie in which change has been applied to one pattern's bindings.
func (n *topicNode) edit(pattern []string, change func(boundSet) boundSet) *topicNode {
	var next topicNode
	if n != nil {
		next = *n
	}
	switch {
	case len(pattern) == 0:
		next.bindings = change(next.bindings)
	case pattern[0] == "*":
		next.one = next.one.edit(pattern[1:], change)
	case pattern[0] == "#":
		next.many = next.many.edit(pattern[1:], change)
	default:
		if child := next.words.At(pattern[0]).edit(pattern[1:], change); child != nil {
			next.words = next.words.Set(pattern[0], child)
		} else {
			next.words = next.words.Delete(pattern[0])
		}
	}
	if next == (topicNode{}) {
		return nil
	}
	return &next
}

// topicWalk follows all paths through the trie at once, a word at a time. No node
// is live twice, so a match costs at most words times nodes, however many ways
// there are to share the words out among the "#"s.
type topicWalk struct {
	live, next []*topicNode // Reached by the last word.
	loops      []*topicNode // Reached by a "#", and so live until the end.
	looping    map[*topicNode]struct{}
}

// shortScan is how many loops are quicker to scan than to look up.
const shortScan = 16

func (w *topicWalk) match(out []*Binding, root *topicNode, key string) []*Binding {
	if len(w.loops) > shortScan {
		clear(w.looping)
	}
	w.next, w.loops = w.next[:0], w.loops[:0]
	w.reach(root)
	for more := key != ""; more && len(w.next)+len(w.loops) > 0; {
		var word string
		word, key, more = strings.Cut(key, ".")
		// Loops that this word opens must not consume it as well.
		w.live, w.next = append(w.next, w.loops...), w.live[:0]
		for _, n := range w.live {
			w.reach(n.words.At(word))
			w.reach(n.one)
		}
	}
	for _, n := range w.next {
		out = appendSet(out, n.bindings)
	}
	for _, n := range w.loops {
		out = appendSet(out, n.bindings)
	}
	return out
}

func (w *topicWalk) reach(n *topicNode) {
	if n == nil {
		return
	}
	w.next = append(w.next, n)
	// A "#" may stand for no words.
	for n = n.many; n != nil && w.startLoop(n); {
		n = n.many
	}
}

// startLoop reports whether n was not yet among the loops.
func (w *topicWalk) startLoop(n *topicNode) bool {
	if len(w.loops) <= shortScan {
		if slices.Contains(w.loops, n) {
			return false
		}
	} else if _, known := w.looping[n]; known {
		return false
	}
	w.loops = append(w.loops, n)
	if len(w.loops) > shortScan {
		if w.looping == nil {
			w.looping = map[*topicNode]struct{}{}
		}
		for _, loop := range w.loops[len(w.looping):] {
			w.looping[loop] = struct{}{}
		}
	}
	return true
}

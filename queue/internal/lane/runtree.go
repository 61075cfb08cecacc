package lane

import (
	"slices"
	"sort"
)

// nodeItems bounds what one release out of order has to move or copy at each depth.
const nodeItems = 128

// runNode is a B-tree of runs, in order. No node is empty. A node of an older version than
// its liveSet may be part of a checkpoint, and so is copied before it changes.
type runNode struct {
	runs     []run      // In a leaf.
	children []*runNode // In any other node.
	end      uint64     // Of its last run.
	version  uint64
}

func runAfter(runs []run, seq uint64) int {
	return sort.Search(len(runs), func(i int) bool { return runs[i].end > seq })
}

// childAfter returns the index of the first child that ends after seq, or else of the last.
func (n *runNode) childAfter(seq uint64) int {
	return sort.Search(len(n.children)-1, func(i int) bool { return n.children[i].end > seq })
}

// after returns the first run that ends after seq. There must be one.
func (n *runNode) after(seq uint64) run {
	for n.children != nil {
		n = n.children[n.childAfter(seq)]
	}
	return n.runs[runAfter(n.runs, seq)]
}

// leaves visits the runs in order. The receiver may be nil.
func (n *runNode) leaves(visit func([]run)) {
	if n == nil {
		return
	}
	for _, child := range n.children {
		child.leaves(visit)
	}
	visit(n.runs)
}

// edit changes the leaf where seq belongs. It returns the nodes that replace n: none, one or two.
func (n *runNode) edit(version, seq uint64, change func([]run) []run) (left, right *runNode) {
	if n.version != version {
		n = &runNode{slices.Clone(n.runs), slices.Clone(n.children), n.end, version}
	}
	atEnd := seq >= n.end
	if n.children == nil {
		n.runs = change(n.runs)
	} else {
		i := n.childAfter(seq)
		if n.children[i], right = n.children[i].edit(version, seq, change); right != nil {
			n.children = slices.Insert(n.children, i+1, right)
		} else if n.children[i] == nil {
			n.children = slices.Delete(n.children, i, i+1)
		}
	}
	switch items := len(n.runs) + len(n.children); {
	case items == 0:
		return nil, nil
	case items > nodeItems:
		right = &runNode{version: version}
		n.runs, right.runs = split(n.runs, atEnd)
		n.children, right.children = split(n.children, atEnd)
		return n.withEnd(), right.withEnd()
	case len(n.runs) < cap(n.runs)/8:
		n.runs = slices.Clone(n.runs)
	}
	return n.withEnd(), nil
}

func (n *runNode) withEnd() *runNode {
	if n.children == nil {
		n.end = n.runs[len(n.runs)-1].end
	} else {
		n.end = n.children[len(n.children)-1].end
	}
	return n
}

// split halves items, but leaves the left part full if they grow at the end.
func split[T any](items []T, atEnd bool) (left, right []T) {
	at := len(items) / 2
	if atEnd && len(items) > 0 {
		at = len(items) - 1
	}
	return slices.Clone(items[:at]), slices.Clone(items[at:])
}

package disk

// StartWriteBack hints that all of f will be synced, so the disk may as well begin.
// It returns at once, and makes nothing durable.
func StartWriteBack(f File) {
	if eager, ok := f.(interface{ startWriteBack() }); ok {
		eager.startWriteBack()
	}
}

func (t timedFile) startWriteBack() { StartWriteBack(t.File) }

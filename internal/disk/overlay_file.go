package disk

import (
	"errors"
	"io"
	"os"
)

const (
	pageBytes = 16 << 10
	// pagesInMemory make 32 MiB. An overlay keeps any others in a temporary file.
	pagesInMemory = 2048
)

// overlayFile is the first baseSize bytes of a file below, then zeros, under the pages that were written.
type overlayFile struct {
	basePath       string
	baseSize, size int64
	pages          map[int64]*page
}

type overlayHandle struct {
	*overlayFile
	overlay *Overlay
	base    File // Nil if baseSize was 0.
}

// eachPage cuts the bytes at an offset where pages end.
func eachPage(p []byte, offset int64, visit func(part []byte, number, within int64) error) error {
	for len(p) > 0 {
		part := p[:min(int64(len(p)), pageBytes-offset%pageBytes)]
		if err := visit(part, offset/pageBytes, offset%pageBytes); err != nil {
			return err
		}
		p, offset = p[len(part):], offset+int64(len(part))
	}
	return nil
}

func (h *overlayHandle) readBase(p []byte, offset int64) error {
	stored := min(int64(len(p)), max(h.baseSize-offset, 0))
	if clear(p[stored:]); stored == 0 {
		return nil
	}
	_, err := h.base.ReadAt(p[:stored], offset)
	return err
}

func (h *overlayHandle) ReadAt(p []byte, offset int64) (n int, err error) {
	h.overlay.mu.Lock()
	defer h.overlay.mu.Unlock()
	n = int(min(int64(len(p)), max(h.size-offset, 0)))
	if len(h.pages) == 0 {
		err = h.readBase(p[:n], offset)
	} else {
		err = eachPage(p[:n], offset, func(part []byte, number, within int64) error {
			if page := h.pages[number]; page != nil {
				return h.overlay.pages.read(page, part, within)
			}
			return h.readBase(part, number*pageBytes+within)
		})
	}
	if err != nil {
		return 0, err
	} else if n < len(p) {
		return n, io.EOF
	}
	return n, nil
}

func (h *overlayHandle) WriteAt(p []byte, offset int64) (int, error) {
	h.overlay.mu.Lock()
	defer h.overlay.mu.Unlock()
	err := eachPage(p, offset, func(part []byte, number, within int64) error {
		if page := h.pages[number]; page != nil {
			return h.overlay.pages.write(page, part, within)
		}
		content := make([]byte, pageBytes)
		if err := h.readBase(content, number*pageBytes); err != nil {
			return err
		}
		copy(content[within:], part)
		page, err := h.overlay.pages.add(content)
		if err == nil {
			h.pages[number] = page
		}
		return err
	})
	if err != nil || len(p) == 0 {
		return 0, err
	}
	h.size = max(h.size, offset+int64(len(p)))
	return len(p), nil
}

func (h *overlayHandle) Truncate(size int64) error {
	h.overlay.mu.Lock()
	defer h.overlay.mu.Unlock()
	h.size, h.baseSize = size, min(h.baseSize, size)
	for number := range h.pages {
		if number*pageBytes >= size {
			delete(h.pages, number)
		}
	}
	if page, within := h.pages[size/pageBytes], size%pageBytes; page != nil {
		return h.overlay.pages.write(page, make([]byte, pageBytes-within), within)
	}
	return nil
}

func (h *overlayHandle) Preallocate(size int64) error {
	h.overlay.mu.Lock()
	defer h.overlay.mu.Unlock()
	h.size = max(h.size, size)
	return nil
}

func (h *overlayHandle) Size() (int64, error) {
	h.overlay.mu.Lock()
	defer h.overlay.mu.Unlock()
	return h.size, nil
}

func (h *overlayHandle) WriteParts(parts [][]byte, offset int64) error {
	return FinishParts(h, parts, offset, 0)
}

func (*overlayHandle) StartWriteBack() {}

func (*overlayHandle) Sync() error { return nil }

func (h *overlayHandle) Close() error {
	if h.base == nil {
		return nil
	}
	return h.base.Close()
}

// page is in memory, or else at an offset of its store's file.
type page struct {
	content []byte
	offset  int64
}

type pageStore struct {
	count int64
	file  *os.File
}

func (s *pageStore) add(content []byte) (p *page, err error) {
	if s.count++; s.count <= pagesInMemory {
		return &page{content: content}, nil
	}
	if s.file == nil {
		if s.file, err = os.CreateTemp("", "warren-"); err != nil {
			return nil, err
		}
		_ = os.Remove(s.file.Name()) // Where an open file can be removed, not even a crash leaves it behind.
	}
	p = &page{offset: (s.count - pagesInMemory - 1) * pageBytes}
	return p, s.write(p, content, 0)
}

func (s *pageStore) read(p *page, into []byte, within int64) (err error) {
	if p.content != nil {
		copy(into, p.content[within:])
	} else {
		_, err = s.file.ReadAt(into, p.offset+within)
	}
	return err
}

func (s *pageStore) write(p *page, from []byte, within int64) (err error) {
	if p.content != nil {
		copy(p.content[within:], from)
	} else {
		_, err = s.file.WriteAt(from, p.offset+within)
	}
	return err
}

func (s *pageStore) close() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	if removal := os.Remove(s.file.Name()); !IsMissing(removal) {
		err = errors.Join(err, removal)
	}
	return err
}

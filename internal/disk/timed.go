package disk

import "time"

// TimeSyncs returns a file system whose files report how long each Sync takes.
func TimeSyncs(fsys FS, observe func(time.Duration)) FS { return timedFS{fsys, observe} }

type timedFS struct {
	FS
	observe func(time.Duration)
}

func (t timedFS) Open(path string) (File, error)   { return t.wrap(t.FS.Open(path)) }
func (t timedFS) Create(path string) (File, error) { return t.wrap(t.FS.Create(path)) }

func (t timedFS) wrap(file File, err error) (File, error) {
	if err != nil {
		return nil, err
	}
	return timedFile{file, t.observe}, nil
}

type timedFile struct {
	File
	observe func(time.Duration)
}

func (t timedFile) Sync() error {
	start := time.Now()
	err := t.File.Sync()
	t.observe(time.Since(start))
	return err
}

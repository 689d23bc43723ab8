package disk

import (
	"errors"
	"io"
	"os"
)

// ErrTooLarge means that a file is larger than any that holdfast writes there.
var ErrTooLarge = errors.New("it is too large")

// Read reads a file of at most so many bytes.
func Read(path string, limit int64) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return nil, err
	} else if info.Size() > limit {
		return nil, ErrTooLarge
	}
	data := make([]byte, info.Size())
	_, err = io.ReadFull(file, data) // such files are replaced, never changed
	return data, err
}

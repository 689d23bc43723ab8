package logfile

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
)

// Position is a place in a series.
type Position struct {
	Number int
	Offset int64
}

// Locate returns the position that lies offset bytes after the start of the kept output,
// or that many before its end.
func (s Series) Locate(offset int64, fromEnd bool) (Position, error) {
	numbers, err := s.Numbers()
	if errors.Is(err, fs.ErrNotExist) || err == nil && len(numbers) == 0 {
		return Position{}, nil
	} else if err != nil {
		return Position{}, err
	}
	sizes := make([]int64, len(numbers))
	var total int64
	for i, number := range numbers {
		if sizes[i], err = s.size(number); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return Position{}, err
		}
		total += sizes[i]
	}
	if offset = min(offset, total); fromEnd {
		offset = total - offset
	}
	i := 0
	for ; offset > sizes[i]; i++ {
		offset -= sizes[i]
	}
	return Position{Number: numbers[i], Offset: offset}, nil
}

func (s Series) size(number int) (int64, error) {
	file, err := s.Open(number, os.O_RDONLY)
	if err != nil {
		return 0, err
	}
	defer file.Close()
	return file.Seek(0, io.SeekEnd)
}

// Reader reads a series across its rotations.
type Reader struct {
	series Series
	at     Position
	file   *os.File
}

// NewReader returns a Reader, which must be closed.
func NewReader(series Series, from Position) *Reader { return &Reader{series: series, at: from} }

// Position is the place after the last byte read.
func (r *Reader) Position() Position { return r.at }

// Read returns bytes of one file. After io.EOF it can be called again for later output.
func (r *Reader) Read(buffer []byte) (int, error) {
	for {
		if n, err := r.readCurrent(buffer); n > 0 || err != nil {
			return n, err
		}
		numbers, err := r.series.Numbers()
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return 0, err
		}
		next, _ := slices.BinarySearch(numbers, r.at.Number+1)
		if next == len(numbers) {
			return 0, io.EOF
		}
		// The writer may have filled this file between the read above and making the next.
		if n, err := r.readCurrent(buffer); n > 0 || err != nil {
			return n, err
		}
		r.Close()
		r.at = Position{Number: numbers[next]}
	}
}

func (r *Reader) readCurrent(buffer []byte) (int, error) {
	if r.file == nil {
		file, err := r.series.Open(r.at.Number, os.O_RDONLY)
		if errors.Is(err, fs.ErrNotExist) {
			return 0, nil
		} else if err != nil {
			return 0, err
		}
		r.file = file
	}
	n, err := r.file.ReadAt(buffer, r.at.Offset)
	r.at.Offset += int64(n)
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return n, err
}

// Close closes the current file.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // opened for reading
		r.file = nil
	}
}

package logfile

import (
	"io"
	"os"
	"slices"
)

// Before reports whether p is the earlier place.
func (p Position) Before(other Position) bool {
	return p.Number < other.Number || p.Number == other.Number && p.Offset < other.Offset
}

// End is where the next byte will go, unless the file is full.
func (w *Writer) End() (Position, error) {
	if err := w.Open(); err != nil {
		return Position{}, err
	}
	size, err := w.file.Seek(0, io.SeekEnd)
	return Position{Number: w.number, Offset: size}, err
}

// ReadBetween returns up to limit bytes from one file, and a later place to go on from.
// It passes over what has been removed or cannot be read.
func (s Series) ReadBetween(from, to Position, limit int) ([]byte, Position) {
	if from.Number == to.Number {
		limit = int(min(int64(limit), to.Offset-from.Offset))
	}
	if file, err := s.Open(from.Number, os.O_RDONLY); err == nil {
		defer file.Close()
		data := make([]byte, limit)
		if n, _ := file.ReadAt(data, from.Offset); n > 0 { // an error comes up again in the next read
			return data[:n], Position{Number: from.Number, Offset: from.Offset + int64(n)}
		}
	}
	numbers, _ := s.Numbers() // with none, there is nothing more to read
	if next, _ := slices.BinarySearch(numbers, from.Number+1); next < len(numbers) && numbers[next] <= to.Number {
		return nil, Position{Number: numbers[next]}
	}
	return nil, to
}

package logfile

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"
)

// Limits bound a series on disk.
type Limits struct {
	MaxFiles     int
	MaxFileBytes int64
}

// Writer appends to a series, and rotates it. It holds no data and no state that the files do
// not show, so its process may die at any moment.
type Writer struct {
	series Series
	limits Limits
	file   *os.File
	number int
}

// NewWriter returns a Writer that will continue the series' newest file.
func NewWriter(series Series, limits Limits) *Writer {
	return &Writer{series: series, limits: limits}
}

// Open makes sure that the series has a file. Splice does so too.
func (w *Writer) Open() error {
	if w.file != nil {
		return nil
	}
	numbers, err := w.series.Numbers()
	if err != nil {
		return err
	}
	if len(numbers) == 0 {
		w.file, err = w.series.create(w.number)
		return err
	}
	w.number = numbers[len(numbers)-1]
	w.file, err = w.series.Open(w.number, os.O_WRONLY)
	return err
}

// Splice moves count bytes, which must be waiting in the pipe, and returns how many it moved.
func (w *Writer) Splice(pipe, count int) (int, error) {
	moved := 0
	for moved < count {
		room, err := w.makeRoom()
		if err != nil {
			return moved, err
		}
		n, err := w.move(pipe, int(min(room, int64(count-moved))))
		moved += n
		if err != nil && !errors.Is(err, unix.EINTR) {
			return moved, err
		}
	}
	return moved, nil
}

func (w *Writer) move(pipe, count int) (int, error) {
	// One step from pipe to file: a read followed by a write loses bytes if we die between them.
	n, err := unix.Splice(pipe, nil, int(w.file.Fd()), nil, count, unix.SPLICE_F_NONBLOCK)
	if errors.Is(err, unix.EINVAL) { // a file system without splice
		buffer := make([]byte, count)
		if n, err := unix.Read(pipe, buffer); err == nil {
			return w.file.Write(buffer[:n])
		}
	}
	if n == 0 && err == nil {
		err = io.ErrUnexpectedEOF
	}
	return int(max(n, 0)), err
}

// makeRoom puts the offset at the end of a file that is not full, and says how much still fits.
func (w *Writer) makeRoom() (int64, error) {
	if err := w.Open(); err != nil {
		return 0, err
	}
	// splice refuses O_APPEND, and an operator may have truncated the file.
	size, err := w.file.Seek(0, io.SeekEnd)
	if err != nil || size < w.limits.MaxFileBytes {
		return w.limits.MaxFileBytes - size, err
	}
	next, err := w.series.create(w.number + 1)
	if err != nil {
		return 0, err
	}
	_ = w.file.Close() // nothing is buffered
	w.file = next
	w.number++
	// A file that cannot be listed or removed now is tried again at the next rotation.
	numbers, _ := w.series.Numbers()
	for _, number := range numbers {
		if number <= w.number-w.limits.MaxFiles {
			_ = w.series.remove(number)
		}
	}
	return w.limits.MaxFileBytes, nil
}

// Close closes the current file. The Writer can still be used.
func (w *Writer) Close() {
	if w.file != nil {
		_ = w.file.Close() // nothing is buffered
		w.file = nil
	}
}

package keeper

import (
	"encoding/json"
	"errors"
	"io"
)

// The largest real ones are the stop of a group of 1,200 tasks (16 MiB), and the Welcome of a keeper
// with 10,000 runs (14 MiB).
const (
	// MaxRequestBytes limits a Request, and the Program that a gate is given.
	MaxRequestBytes = 30 << 20
	// MaxMessageBytes limits a Message.
	MaxMessageBytes = 60 << 20
)

// ErrTooLong means that a request or a message is over its limit.
var ErrTooLong = errors.New("it is longer than the keeper's protocol allows")

// Decoder reads values of JSON from a stream, each of a limited length.
type Decoder struct {
	json   *json.Decoder
	source *io.LimitedReader
	offset int64
}

// NewDecoder returns a decoder of values that are at most so many bytes long.
func NewDecoder(stream io.Reader, limit int64) *Decoder {
	source := &io.LimitedReader{R: stream, N: limit}
	return &Decoder{json: json.NewDecoder(source), source: source}
}

// Decode reads the next value.
func (d *Decoder) Decode(value any) error {
	err := d.json.Decode(value)
	if err != nil && d.source.N == 0 {
		return ErrTooLong
	}
	d.source.N += d.json.InputOffset() - d.offset
	d.offset = d.json.InputOffset()
	return err
}

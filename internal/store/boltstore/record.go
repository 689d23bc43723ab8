package boltstore

import (
	"encoding/binary"
	"hash/crc32"

	"holdfast/internal/store"
)

// Every value in the file is a record: a checksum, some 64-bit numbers and a
// payload. The checksum covers the key too, so that a record cannot pass for
// another key's.
const checksumBytes = 4

func checksum(key, body []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, body)
}

func storedChecksum(record []byte) uint32 {
	return binary.BigEndian.Uint32(record)
}

func encodeRecord(key, payload []byte, numbers ...uint64) []byte {
	record := make([]byte, checksumBytes, checksumBytes+8*len(numbers)+len(payload))
	for _, n := range numbers {
		record = binary.BigEndian.AppendUint64(record, n)
	}
	record = append(record, payload...)
	binary.BigEndian.PutUint32(record, checksum(key, record[checksumBytes:]))
	return record
}

// decodeRecord fills in the numbers and returns the payload, without copying it.
func decodeRecord(key, record []byte, numbers ...*uint64) ([]byte, error) {
	if len(record) < checksumBytes+8*len(numbers) {
		return nil, damagef("record %.80q is missing or cut short", key)
	}
	body := record[checksumBytes:]
	if storedChecksum(record) != checksum(key, body) {
		return nil, damagef("record %.80q does not match its checksum", key)
	}
	for _, n := range numbers {
		*n, body = binary.BigEndian.Uint64(body), body[8:]
	}
	return body, nil
}

func encodeEntry(e store.Entry) []byte {
	return encodeRecord([]byte(e.Key), e.Value, e.CreateRevision, e.ModRevision)
}

// decodeEntry returns an entry whose Value is part of record.
func decodeEntry(key, record []byte) (store.Entry, error) {
	e := store.Entry{Key: string(key)}
	value, err := decodeRecord(key, record, &e.CreateRevision, &e.ModRevision)
	e.Value = value
	return e, err
}

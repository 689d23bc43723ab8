package boltstore

import (
	"bytes"
	"encoding/binary"
	"hash/fnv"
	"io"
	"math"
	"slices"
)

// bbolt trusts its pages. A wrong pointer or count makes it loop, exhaust
// memory, fault in a goroutine of its own, or later overwrite live data, and
// recover helps with none of those. So the page structure is checked first,
// with plain reads, which also tell an I/O error from damage.
//
// These are the facts of bbolt's file format 2 that the check needs.
const (
	boltMagic   = 0xED0CDAED
	boltVersion = 2

	pageHeaderBytes   = 16 // id, kind, count, overflow
	elementBytes      = 16
	bucketHeaderBytes = 16 // root page, sequence
	metaBytes         = 64

	branchPage   = 0x01
	leafPage     = 0x02
	metaPage     = 0x04
	freelistPage = 0x10

	bucketElement = 0x01
	longFreelist  = math.MaxUint16 // as a count: the real one is the first item
	noFreelist    = math.MaxUint64
)

var native = binary.NativeEndian

// page is a header and what follows it, overflow pages included.
type page []byte

func (p page) id() uint64       { return native.Uint64(p) }
func (p page) kind() uint16     { return native.Uint16(p[8:]) }
func (p page) count() uint64    { return uint64(native.Uint16(p[10:])) }
func (p page) overflow() uint64 { return uint64(native.Uint32(p[12:])) }

type boltMeta struct {
	Magic, Version, PageSize, _ uint32
	Root, _                     uint64
	Freelist, Pages             uint64
	Transaction, Checksum       uint64
}

type pageChecker struct {
	file     io.ReaderAt
	pageSize uint64
	claimed  []bool
	// skipUndo leaves the undo log's pages out of the check.
	skipUndo bool
}

// checkPages verifies that every page is either free or at exactly one place
// in a well-ordered tree.
func checkPages(file io.ReaderAt, size int64, skipUndo bool) error {
	meta, err := currentMeta(file, size)
	if err != nil {
		return err
	}
	if meta.Pages > uint64(size)/uint64(meta.PageSize) {
		return damagef("it has %d bytes, too few for its %d pages", size, meta.Pages)
	}
	c := &pageChecker{file: file, pageSize: uint64(meta.PageSize), claimed: make([]bool, meta.Pages), skipUndo: skipUndo}
	if err := c.claim(0, 2); err != nil {
		return err
	}
	if _, err := c.checkTree(meta.Root, nil); err != nil {
		return err
	}
	if meta.Freelist == noFreelist {
		return nil
	}
	if err := c.checkFreelist(meta.Freelist); err != nil {
		return err
	}
	if id := slices.Index(c.claimed, false); id >= 0 && !skipUndo {
		return damagef("page %d is neither used nor free", id)
	}
	return nil
}

// currentMeta wants both headers intact. bbolt would fall back on the other
// one, which can drop an acknowledged commit in silence. A header lies within
// one sector, so a power cut does not tear it.
func currentMeta(file io.ReaderAt, size int64) (boltMeta, error) {
	first, err := readMeta(file, size, 0, 0)
	if err != nil {
		return boltMeta{}, err
	}
	second, err := readMeta(file, size, 1, int64(first.PageSize))
	if err != nil {
		return boltMeta{}, err
	}
	if second.Transaction > first.Transaction {
		return second, nil
	}
	return first, nil
}

func readMeta(file io.ReaderAt, size int64, id uint64, offset int64) (boltMeta, error) {
	var meta boltMeta
	p := make(page, pageHeaderBytes+metaBytes)
	if size < offset+int64(len(p)) {
		return meta, damagef("it has only %d bytes", size)
	}
	if _, err := file.ReadAt(p, offset); err != nil {
		return meta, err
	}
	if _, err := binary.Decode(p[pageHeaderBytes:], native, &meta); err != nil {
		return meta, err
	}
	sum := fnv.New64a()
	sum.Write(p[pageHeaderBytes : len(p)-8])
	intact := meta.Magic == boltMagic && meta.Checksum == sum.Sum64()
	if intact && meta.Version > boltVersion {
		return meta, newerError("bbolt format", uint64(meta.Version), boltVersion)
	}
	if !intact || meta.Version != boltVersion || int(meta.PageSize) < len(p) || p.id() != id || p.kind() != metaPage {
		return meta, damagef("header %d is not valid", id)
	}
	return meta, nil
}

func (c *pageChecker) claim(first, count uint64) error {
	if total := uint64(len(c.claimed)); first > total || count > total-first {
		return damagef("page %d is out of range", first)
	}
	for id := first; id < first+count; id++ {
		if c.claimed[id] {
			return damagef("page %d is used twice", id)
		}
		c.claimed[id] = true
	}
	return nil
}

// read claims the page, so that a cycle ends in an error.
func (c *pageChecker) read(id uint64) (page, error) {
	if err := c.claim(id, 1); err != nil {
		return nil, err
	}
	p := make(page, c.pageSize)
	if _, err := c.file.ReadAt(p, int64(id*c.pageSize)); err != nil {
		return nil, err
	}
	if p.id() != id {
		return nil, damagef("page %d says that it is page %d", id, p.id())
	}
	if p.overflow() == 0 {
		return p, nil
	}
	if err := c.claim(id+1, p.overflow()); err != nil {
		return nil, err
	}
	p = append(p, make(page, p.overflow()*c.pageSize)...)
	_, err := c.file.ReadAt(p[c.pageSize:], int64((id+1)*c.pageSize))
	return p, err
}

func (c *pageChecker) checkFreelist(id uint64) error {
	p, err := c.read(id)
	if err != nil {
		return err
	}
	count, items := p.count(), p[pageHeaderBytes:]
	if count == longFreelist {
		count, items = native.Uint64(items), items[8:]
	}
	if p.kind() != freelistPage || count > uint64(len(items)/8) {
		return damagef("the free list in page %d is not valid", id)
	}
	for i := range count {
		if err := c.claim(native.Uint64(items[8*i:]), 1); err != nil {
			return err
		}
	}
	return nil
}

// checkTree returns the tree's last key. Its first must be the one that its
// parent knows it by, if it has a parent.
func (c *pageChecker) checkTree(id uint64, first []byte) ([]byte, error) {
	p, err := c.read(id)
	if err != nil {
		return nil, err
	}
	return c.checkNode(p, first)
}

func (c *pageChecker) checkNode(p page, first []byte) (last []byte, err error) {
	isLeaf := p.kind() == leafPage
	mayBeEmpty := isLeaf && first == nil
	if (!isLeaf && p.kind() != branchPage) || (p.count() == 0 && !mayBeEmpty) {
		return nil, damagef("page %d is not part of a tree", p.id())
	}
	for i := range p.count() {
		e, ok := p.element(i)
		if !ok {
			return nil, damagef("item %d does not fit in page %d", i, p.id())
		}
		if bytes.Compare(e.key, last) <= 0 || (i == 0 && first != nil && !bytes.Equal(e.key, first)) {
			return nil, damagef("item %d of page %d is out of order", i, p.id())
		}
		last = e.key
		switch {
		case !isLeaf:
			last, err = c.checkTree(e.child, e.key)
		case e.isBucket && (!c.skipUndo || !bytes.Equal(e.key, undoBucket)):
			err = c.checkBucket(e.value)
		}
		if err != nil {
			return nil, err
		}
	}
	return last, nil
}

func (c *pageChecker) checkBucket(value []byte) error {
	if len(value) < bucketHeaderBytes {
		return damagef("a bucket is cut short")
	}
	if root := native.Uint64(value); root != 0 {
		_, err := c.checkTree(root, nil)
		return err
	}
	inline := page(value[bucketHeaderBytes:])
	if len(inline) < pageHeaderBytes || inline.id() != 0 || inline.kind() != leafPage {
		return damagef("an inline bucket is not valid")
	}
	_, err := c.checkNode(inline, nil)
	return err
}

type element struct {
	key      []byte
	child    uint64 // in a branch
	value    []byte // in a leaf
	isBucket bool   // in a leaf
}

// element reports false if the item reaches outside the page.
func (p page) element(i uint64) (element, bool) {
	offset := pageHeaderBytes + i*elementBytes
	if offset+elementBytes > uint64(len(p)) {
		return element{}, false
	}
	raw := p[offset:]
	field := func(n int) uint64 { return uint64(native.Uint32(raw[4*n:])) }

	var e element
	var start, keyBytes, valueBytes uint64
	if p.kind() == leafPage {
		e.isBucket = field(0)&bucketElement != 0
		start, keyBytes, valueBytes = field(1), field(2), field(3)
	} else {
		start, keyBytes, e.child = field(0), field(1), native.Uint64(raw[8:])
	}
	if start+keyBytes+valueBytes > uint64(len(raw)) {
		return element{}, false
	}
	e.key, e.value = raw[start:][:keyBytes], raw[start+keyBytes:][:valueBytes]
	return e, true
}

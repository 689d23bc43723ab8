package agent

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"os"
	"os/user"
	"strconv"

	"golang.org/x/sys/unix"
)

const (
	fullGroup     = "holdfast"
	readOnlyGroup = "holdfast-read"
	noGroup       = -1
)

// openToGroups lets both groups connect to the socket, and returns the one with full access.
// A group that does not exist is left out. A user's instance is that user's alone.
func (h *home) openToGroups() (full int, err error) {
	if h.instance.User {
		return noGroup, nil
	}
	socket := h.instance.Socket()
	full, fullErr := lookupGroup(fullGroup)
	readOnly, readOnlyErr := lookupGroup(readOnlyGroup)
	if err := errors.Join(fullErr, readOnlyErr); err != nil || full == noGroup {
		return noGroup, err
	}
	if err := errors.Join(os.Chown(socket, 0, full), os.Chmod(socket, 0o660)); err != nil || readOnly == noGroup {
		return full, err
	}
	if err := unix.Setxattr(socket, "system.posix_acl_access", accessList(readOnly), 0); err != nil {
		h.log.Warn(fmt.Sprintf("the group %s cannot use %s, since its file system takes no access control list: %v", readOnlyGroup, socket, err))
	}
	return full, nil
}

func lookupGroup(name string) (int, error) {
	group, err := user.LookupGroup(name)
	if errors.As(err, new(user.UnknownGroupError)) {
		return noGroup, nil
	} else if err != nil {
		return noGroup, err
	}
	return strconv.Atoi(group.Gid)
}

// accessList is mode 660 with one more group, in the form of linux/posix_acl_xattr.h.
func accessList(gid int) []byte {
	const (
		version                                   = 2
		owner, owningGroup, group, mask, everyone = 0x01, 0x04, 0x08, 0x10, 0x20
		readWrite, unnamed                        = 6, math.MaxUint32
	)
	list := binary.LittleEndian.AppendUint32(nil, version)
	list, _ = binary.Append(list, binary.LittleEndian, []struct { // of a fixed size, so it cannot fail
		Tag, Permissions uint16
		ID               uint32
	}{{owner, readWrite, unnamed}, {owningGroup, readWrite, unnamed}, {group, readWrite, uint32(gid)}, {mask, readWrite, unnamed}, {everyone, 0, unnamed}})
	return list
}

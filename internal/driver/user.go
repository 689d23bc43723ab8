package driver

import (
	"errors"
	"fmt"
	"os"
	"os/user"
	"strconv"

	"holdfast/internal/keeper"
)

type account struct {
	keeper.User
	name, home string
}

// lookUp finds a user by name or number in the password file. The empty name is the agent's own user.
func lookUp(name string) (account, error) {
	found, err := find(name)
	if errors.As(err, new(user.UnknownUserError)) || errors.As(err, new(user.UnknownUserIdError)) {
		return account{}, fmt.Errorf("cannot run as user %q: /etc/passwd has no such user; add it, or correct the task's user", name)
	} else if err != nil {
		return account{}, fmt.Errorf("cannot look up user %q: %w", name, err)
	}
	groups, err := found.GroupIds()
	if err != nil {
		return account{}, fmt.Errorf("cannot list the groups of user %q: %w", found.Username, err)
	}
	var ids []int
	for _, text := range append([]string{found.Uid, found.Gid}, groups...) {
		id, err := strconv.Atoi(text)
		if err != nil {
			return account{}, fmt.Errorf("cannot look up user %q: %w", found.Username, err)
		}
		ids = append(ids, id)
	}
	if os.Geteuid() != 0 && ids[0] != os.Geteuid() {
		return account{}, fmt.Errorf("cannot run as user %q: the agent is not root; remove the task's user", name)
	}
	return account{User: keeper.User{UID: ids[0], GID: ids[1], Groups: ids[2:]}, name: found.Username, home: found.HomeDir}, nil
}

func find(name string) (*user.User, error) {
	if name == "" {
		return user.Current()
	}
	found, err := user.Lookup(name)
	if _, notNumber := strconv.Atoi(name); err != nil && notNumber == nil {
		return user.LookupId(name)
	}
	return found, err
}

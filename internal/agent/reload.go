package agent

import "errors"

// Reload checks the config, and has the running agent apply it.
func Reload(Options) error {
	return errors.New("cannot reload the config: this build does not support it; restart the agent")
}

package state

import "encoding/json"

// Codec turns records into the store's values, and back.
type Codec struct {
	Marshal   func(record any) ([]byte, error)
	Unmarshal func(value []byte, record any) error
}

// JSON is the format of every real store.
var JSON = Codec{Marshal: json.Marshal, Unmarshal: json.Unmarshal}

var codec = JSON

// UseCodec replaces the codec for the whole process. It is for the simulation, which would spend half its time on JSON.
func UseCodec(c Codec) { codec = c }

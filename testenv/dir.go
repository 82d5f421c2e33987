package testenv

// Dir returns the data directory.
func (e *Env) Dir() string { return e.dir }

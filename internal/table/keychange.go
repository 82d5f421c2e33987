package table

// LinkID is what the delete and the upsert of one key change have in common.
type LinkID [16]byte

package engine

// TransactionStatus says whether a session is inside a transaction. Its values
// are those of the Postgres protocol.
type TransactionStatus byte

// The statuses.
const (
	TransactionIdle   TransactionStatus = 'I'
	TransactionOpen   TransactionStatus = 'T'
	TransactionFailed TransactionStatus = 'E' // it was rolled back, and refuses statements until the client ends it
)

// transaction is what a session holds between BEGIN and COMMIT.
type transaction struct {
	failure error
}

// TransactionStatus returns the status after the last statement.
func (s *Session) TransactionStatus() TransactionStatus {
	switch {
	case s.transaction == nil:
		return TransactionIdle
	case s.transaction.failure != nil:
		return TransactionFailed
	}
	return TransactionOpen
}

func (s *Session) rollBack() { s.transaction = nil }

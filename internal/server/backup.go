package server

import (
	"context"

	"github.com/jackc/pgx/v5/pgproto3"

	"freshet/internal/backup"
)

// sendBackup sends each piece of a backup as COPY data.
func (c *connection) sendBackup(ctx context.Context) (backup.Manifest, error) {
	began := false
	m, err := c.session.Backup(ctx, func(piece []byte) error {
		if !began {
			began = true
			c.send(&pgproto3.CopyOutResponse{OverallFormat: 1})
		}
		c.send(&pgproto3.CopyData{Data: piece})
		return c.out.Flush()
	})
	if err == nil {
		c.send(&pgproto3.CopyDone{})
	}
	return m, err
}

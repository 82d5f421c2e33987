package service

import (
	"context"
	"log/slog"

	"freshet/internal/engine"
	"freshet/internal/load"
	"freshet/internal/transfer"
)

// readPipeline reads a file or a folder of SQL. An empty path is no pipeline.
func readPipeline(path string, log *slog.Logger) ([]transfer.File, error) {
	if path == "" {
		return nil, nil
	}
	return load.Scripts(path, func(notice string) { log.Warn(notice) })
}

// applyPipeline makes the catalog match some files, and drops nothing.
func applyPipeline(ctx context.Context, e *engine.Engine, files []transfer.File, log *slog.Logger) error {
	applied, err := e.Apply(ctx, transfer.Apply{Files: files})
	for _, notice := range applied.Notices {
		log.Info("pipeline", "notice", notice)
	}
	return err
}

package service

import (
	"fmt"
	"os"
	"path/filepath"

	"freshet/internal/engine"
)

// readPipeline reads a file, or the .sql files of a directory in the order of
// their names. An empty path is no pipeline.
func readPipeline(path string) ([]engine.Script, error) {
	if path == "" {
		return nil, nil
	}
	files := []string{path}
	if entries, err := os.ReadDir(path); err == nil {
		files = nil
		for _, entry := range entries {
			if filepath.Ext(entry.Name()) == ".sql" && !entry.IsDir() {
				files = append(files, filepath.Join(path, entry.Name()))
			}
		}
		if len(files) == 0 {
			return nil, fmt.Errorf("%s holds no .sql file", path)
		}
	}
	scripts := make([]engine.Script, len(files))
	for i, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			return nil, err
		}
		scripts[i] = engine.Script{Name: file, Text: string(text)}
	}
	return scripts, nil
}

package load

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"freshet/internal/transfer"
)

// Scripts reads a file of SQL, or the .sql files in and below a folder, in the order
// of their names. It passes over hidden files and folders, and editors' lock files.
func Scripts(path string, notice func(string)) (files []transfer.File, err error) {
	names, err := scriptNames(path, nil)
	if err == nil && len(names) == 0 {
		err = fmt.Errorf("%s holds no .sql file", path)
	}
	if err != nil {
		return nil, err
	}
	for _, name := range names {
		raw, err := os.ReadFile(name)
		if err != nil {
			return nil, err
		}
		text, err := scriptText(raw, func(text string) {
			guess, _, _ := strings.Cut(text, ";")
			notice(name + ": " + guess + "; save it as UTF-8 if it is not")
		})
		if err != nil {
			return nil, fmt.Errorf("%s:%w", name, err)
		}
		files = append(files, transfer.File{Name: name, Text: text})
	}
	return files, nil
}

// scriptNames follows links, but not back into the folders above path.
func scriptNames(path string, above []fs.FileInfo) (names []string, err error) {
	info, err := os.Stat(path)
	script := above == nil || strings.EqualFold(filepath.Ext(path), ".sql")
	switch {
	case err != nil && !script && errors.Is(err, fs.ErrNotExist): // a dangling link to something else
		return nil, nil
	case err != nil:
		return nil, err
	case !info.IsDir() && script:
		return []string{path}, nil
	case !info.IsDir() || slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
		return nil, nil
	}
	entries, err := os.ReadDir(path)
	if err != nil {
		return nil, err
	}
	for _, entry := range entries {
		if name := entry.Name(); name[0] == '.' || strings.HasPrefix(name, "~$") || name == "__MACOSX" {
			continue
		}
		found, err := scriptNames(filepath.Join(path, entry.Name()), append(slices.Clip(above), info))
		if err != nil {
			return nil, err
		}
		names = append(names, found...)
	}
	return names, nil
}

// scriptText returns a script in UTF-8 with \n for every line end, so that it defines
// the same objects on whatever system it was checked out.
func scriptText(raw []byte, notice func(string)) (string, error) {
	decoded, err := io.ReadAll(decode(bufio.NewReaderSize(bytes.NewReader(raw), encodingSample), nil, notice))
	if err != nil {
		return "", fmt.Errorf("1:1: %w", err)
	}
	text := strings.NewReplacer("\r\r\n", "\n", "\r\n", "\n", "\r", "\n").Replace(string(decoded))
	text = strings.TrimRight(text, "\x1a\x00") // DOS's end of file, and padding
	line, column := 1, 1
	for i, r := range text {
		if r == 0 || r == utf8.RuneError && !strings.HasPrefix(text[i:], "\uFFFD") {
			return "", fmt.Errorf("%d:%d: the text is not UTF-8, and its encoding cannot be told; save it as UTF-8", line, column)
		}
		if column++; r == '\n' {
			line, column = line+1, 1
		}
	}
	return text, nil
}

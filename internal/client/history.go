package client

import (
	"os"
	"strings"
)

const historyLines = 1000

// history is the lines typed, oldest first. Its file is a convenience, so a
// failure to read or write it is ignored.
type history struct {
	file  string
	lines []string
}

func loadHistory(file string) *history {
	text, _ := os.ReadFile(file)
	return &history{file: file, lines: strings.FieldsFunc(string(text), func(r rune) bool { return r == '\n' })}
}

func (h *history) Add(line string) {
	if strings.TrimSpace(line) == "" || h.Len() > 0 && h.At(0) == line {
		return
	}
	h.lines = append(h.lines, line)
	h.lines = h.lines[max(0, len(h.lines)-historyLines):]
	if h.file != "" {
		_ = os.WriteFile(h.file, []byte(strings.Join(h.lines, "\n")+"\n"), 0o600)
	}
}

func (h *history) Len() int { return len(h.lines) }

// At counts back from the newest line.
func (h *history) At(i int) string { return h.lines[len(h.lines)-1-i] }

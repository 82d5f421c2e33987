package load

import (
	"bufio"
	"bytes"
	"io"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/japanese"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/encoding/unicode/utf32"
	"golang.org/x/text/transform"
)

// encodingSample is how many bytes the encoding is judged by.
const encodingSample = 64 << 10

// decode returns r's text in UTF-8, without a byte-order mark. A mark beats the
// given encoding, which may be nil. What cannot be decoded comes out as invalid
// UTF-8, to be refused where its line and column are known.
func decode(r *bufio.Reader, given encoding.Encoding, notice func(string)) io.Reader {
	start, _ := r.Peek(512) // an error comes again at the first read
	var zeros [2]int        // at even and at odd offsets
	for i, c := range start {
		if c == 0 {
			zeros[i%2]++
		}
	}
	switch {
	case startsWith(r, "\xef\xbb\xbf"):
		_, _ = r.Discard(3)
		return r
	case startsWith(r, "\xff\xfe\x00\x00"), startsWith(r, "\x00\x00\xfe\xff"):
		given = utf32.UTF32(utf32.LittleEndian, utf32.UseBOM)
	case startsWith(r, "\xff\xfe"), startsWith(r, "\xfe\xff"), given == nil && zeros[1] > len(start)/8+zeros[0]:
		given = unicode.UTF16(unicode.LittleEndian, unicode.UseBOM)
	case given == nil && zeros[0] > len(start)/8+zeros[1]:
		given = unicode.UTF16(unicode.BigEndian, unicode.UseBOM)
	case given == nil:
		return &detector{source: r, notice: notice}
	case given == unicode.UTF8:
		return r
	}
	return transform.NewReader(r, strict{given.NewDecoder()})
}

// strict spoils the replacement characters that a decoder writes for bad input.
type strict struct{ transform.Transformer }

func (s strict) Transform(dst, src []byte, atEOF bool) (nDst, nSrc int, err error) {
	nDst, nSrc, err = s.Transformer.Transform(dst, src, atEOF)
	for rest := dst[:nDst]; ; {
		i := bytes.Index(rest, []byte("\uFFFD"))
		if i < 0 {
			return nDst, nSrc, err
		}
		rest = rest[i+copy(rest[i:], "\xff\xff\xff"):]
	}
}

// detector passes ASCII through, and judges the encoding where that first ends.
type detector struct {
	source  *bufio.Reader
	notice  func(string)
	last    byte // that was passed through
	decided io.Reader
}

func (d *detector) Read(p []byte) (int, error) {
	if d.decided != nil {
		return d.decided.Read(p)
	}
	sample, err := d.source.Peek(encodingSample)
	if len(sample) == 0 {
		return 0, err
	}
	n := 0
	for n < min(len(p), len(sample)) && sample[n] < utf8.RuneSelf {
		n++
	}
	if err != nil && err != io.EOF {
		return 0, err
	}
	if n > 0 {
		d.last = sample[n-1]
		return d.source.Read(p[:n])
	}
	if err == nil { // do not judge half a character
		sample = sample[:max(bytes.LastIndexAny(sample, "\r\n ,;\t"), 1)]
	}
	d.decided = d.source
	valid, invalid := countUTF8(sample)
	western, eastern := valid == 0 && readsAsWestern(d.last, sample), readsAsJapanese(sample)
	switch {
	case invalid <= valid || western == eastern:
	case western:
		d.notice("read as Windows-1252; give --encoding if it is not")
		d.decided = transform.NewReader(d.source, strict{charmap.Windows1252.NewDecoder()})
	default:
		d.notice("read as Shift-JIS; give --encoding if it is not")
		d.decided = transform.NewReader(d.source, strict{japanese.ShiftJIS.NewDecoder()})
	}
	return d.decided.Read(p)
}

// countUTF8 counts the characters beyond ASCII, and the bytes that are in none.
func countUTF8(text []byte) (valid, invalid int) {
	for len(text) > 0 {
		r, size := utf8.DecodeRune(text)
		if text = text[size:]; size > 1 {
			valid++
		} else if r == utf8.RuneError {
			invalid++
		}
	}
	return valid, invalid
}

// readsAsWestern reports whether, in Windows-1252, the bytes beyond ASCII are
// common signs, or Western letters in words that also have ASCII ones.
func readsAsWestern(last byte, text []byte) bool {
	const letters, signs = "àáâãäåæçèéêëìíîïñòóôõöøùúûüÿßœ", "€£°§©®™«»–—‘’“”„…•·×µ½¼²ºª¿¡\u00a0"
	isLetter := func(c byte) bool { return c|0x20 >= 'a' && c|0x20 <= 'z' }
	for i := 0; i < len(text); i++ {
		if text[i] < utf8.RuneSelf {
			last = text[i]
			continue
		}
		start, accents := i, 0
		for ; i < len(text) && text[i] >= utf8.RuneSelf; i++ {
			if r := string(charmap.Windows1252.DecodeByte(text[i])); strings.Contains(letters, strings.ToLower(r)) {
				accents++
			} else if !strings.Contains(signs, r) {
				return false
			}
		}
		inWord := isLetter(last) || i < len(text) && isLetter(text[i])
		if i-start > 3 || accents > 2 || accents > 0 && i-start > 1 && !inWord {
			return false
		}
		i--
	}
	return true
}

// readsAsJapanese reports whether text is valid Shift-JIS, has a word in it, and is
// mostly kana and common kanji. Their first bytes, below 0xA0, start no everyday
// character in the Chinese and Korean encodings.
func readsAsJapanese(text []byte) bool {
	if decoded, err := japanese.ShiftJIS.NewDecoder().Bytes(text); err != nil || bytes.ContainsRune(decoded, utf8.RuneError) {
		return false
	}
	common, other, run, word := 0, 0, 0, false
	for i := 0; i < len(text); i++ {
		switch c := text[i]; {
		case c < utf8.RuneSelf:
			run = 0
		case c < 0xa0:
			common, run, word, i = common+1, run+1, word || run > 0, i+1
		case c < 0xe0: // half-width kana
			other, run = other+1, 0
		default:
			other, run, i = other+1, 0, i+1
		}
	}
	return word && common > other
}

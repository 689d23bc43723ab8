package render

import (
	"strconv"
	"strings"
	"unicode"
)

// Clean spells out, as Go escapes, the characters of text that would steer a terminal.
func Clean(text string) string {
	return escape(text, "", goEscape)
}

// cleanLines is Clean for text whose line breaks and tabs are meant.
func cleanLines(text string) string {
	return escape(text, "\n\t", goEscape)
}

// escape also turns bytes that are not UTF-8 into U+FFFD, since some are controls to an 8-bit terminal.
func escape(text, keep string, spell func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.In(r, unicode.Cc, unicode.Bidi_Control) && !strings.ContainsRune(keep, r) {
			out.WriteString(spell(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func goEscape(r rune) string {
	return strings.Trim(strconv.QuoteRuneToASCII(r), "'")
}

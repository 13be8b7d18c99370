package cloudconfig

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// plain undoes what editors and web pages do to text.
var plain = strings.NewReplacer("\r\n", "\n", "\r", "\n", "\u00a0", " ", "\u200b", "", "\ufeff", "")

// readText returns UTF-8 with Unix line ends. A nil reader is an empty file.
func readText(reader io.Reader, maxBytes int) (string, error) {
	if reader == nil {
		return "", nil
	}
	saved, err := io.ReadAll(io.LimitReader(reader, int64(maxBytes)+1))
	if err != nil {
		return "", fmt.Errorf("reading the file: %w", err)
	}
	if len(saved) > maxBytes {
		return "", fmt.Errorf("the file is larger than %d KiB: check that it is the cloud config", maxBytes>>10)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(saved))
	if err != nil || strings.Contains(text, "\x00") {
		return "", errors.New("the file is not text, or is UTF-16 with no byte order mark: save it as UTF-8")
	}
	if strings.HasPrefix(strings.TrimSpace(text), "```") {
		return "", errors.New("the file starts with a Markdown code fence: remove the lines of backticks")
	}
	return plain.Replace(text), nil
}

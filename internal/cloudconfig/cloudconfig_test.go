package cloudconfig

import (
	"encoding/binary"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"pgregory.net/rapid"
)

const secret = "hunter2x9q"

var layout = Layout{Vendor: "Global", Ours: "Lameduck", Repeated: "Override"}

// sample has a setting of each type.
type sample struct {
	name, url string
	on        bool
	wait      time.Duration
	count     int
}

func take(f *File, vendor, ours *Section) (s sample, warnings []string, err error) {
	s = sample{
		name: vendor.Get("networkName").Text(), url: vendor.Get("endpoint").URL("https://example.com"), on: vendor.Get("switchedOn").Bool(),
		wait: ours.Get("wait").Duration(time.Second, time.Hour), count: ours.Get("count").Count(1, 1000),
	}
	vendor.List("tags")
	vendor.Ignore("routes")
	warnings, err = f.Finish()
	return s, warnings, err
}

func fromINI(reader io.Reader) (sample, []string, error) {
	f, err := ReadINI(reader, layout)
	if err != nil {
		return sample{}, nil, err
	}
	return take(&f.File, f.Vendor, f.Ours)
}

func fromObject(reader io.Reader) (sample, []string, error) {
	f, err := ReadObject(reader, "lameduck")
	if err != nil {
		return sample{}, nil, err
	}
	return take(&f.File, f.Vendor, f.Ours)
}

type format func(io.Reader) (sample, []string, error)

// typist makes the choices that must not matter.
type typist struct{ *rapid.T }

func (t typist) pick(choices ...string) string { return rapid.SampledFrom(choices).Draw(t.T, "choice") }

func (t typist) anyCase(word string) string {
	return t.pick(word, strings.ToLower(word), strings.ToUpper(word))
}

func (t typist) sample() sample {
	return sample{
		name: rapid.StringMatching(`n[a-zA-Z0-9é-]{0,9}x`).Draw(t.T, "name"), url: "https://example.com/a", on: true,
		wait: time.Duration(rapid.IntRange(0, 3600).Draw(t.T, "seconds")) * time.Second, count: rapid.IntRange(1, 1000).Draw(t.T, "count"),
	}
}

func (t typist) save(text string) io.Reader {
	text = strings.ReplaceAll(t.pick(text, strings.TrimSpace(text), "\n"+text+" \n\n"), "\n", t.pick("\n", "\r\n", "\r"))
	order, wide := map[string]binary.ByteOrder{"LE": binary.LittleEndian, "BE": binary.BigEndian}[t.pick("UTF-8", "LE", "BE")]
	if !wide {
		return strings.NewReader(t.pick("", "\ufeff") + text)
	}
	saved, _ := binary.Append(nil, order, utf16.Encode([]rune("\ufeff"+text)))
	return strings.NewReader(string(saved))
}

func (t typist) expect(read format, text string, want sample) {
	if got, _, err := read(t.save(text)); err != nil || got != want {
		t.Fatalf("%q gave %+v, %v", text, got, err)
	}
}

func TestHowAnINIFileIsTypedAndSavedDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		t := typist{r}
		end := func() string {
			return t.pick("", " ", ` ; "note`, ` # C:\`) + t.pick("\n", "\n\n", "\n; note\n", "\n  # näh\n", "\n// note\n")
		}
		header := func(name string) string { return fmt.Sprintf(t.pick("[%s]", " [ %s ]"), t.anyCase(name)) + end() }
		setting := func(key, value string) string {
			return t.pick("", "\t") + t.anyCase(key) + t.pick("=", " = ", "\u00a0=\t", " = \\\n  ") +
				fmt.Sprintf(t.pick("%s", `"%s"`, `" %s "`, "'%s'", "“%s”"), value) + end()
		}
		want := t.sample()
		t.expect(fromINI, header("Global")+setting("networkName", want.name)+t.pick("", setting("routes", "a"), setting("somethingNew", "b"))+
			header("Lameduck")+setting("wait", t.anyCase(want.wait.String()))+setting("count", fmt.Sprint(want.count))+
			header("Global")+setting("endpoint", want.url)+t.pick("switchedOn"+end(), setting("switchedOn", t.anyCase(t.pick("True", "Yes", "1")))), want)
	})
}

func TestHowJSONIsTypedAndSavedDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		t := typist{r}
		gap := func() string { return t.pick("", " ", "\n\t", ` // "a": 1,`+"\n", " /* }\n */ ") }
		setting := func(key, value string) string {
			return fmt.Sprintf("%s%q:%s%s", gap(), t.anyCase(key), t.pick("", "\u00a0", "\t"), value)
		}
		object := func(settings ...string) string {
			return "{" + strings.Join(rapid.Permutation(settings).Draw(r, "order"), ",") + t.pick("", ",") + gap() + "}"
		}
		want := t.sample()
		want.name += t.pick("", `/*"\,}`, "😀\x7f", " // x")
		name, _ := json.Marshal(want.name)
		t.expect(fromObject, gap()+object(
			setting("networkName", strings.ReplaceAll(string(name), "😀", t.pick("😀", `\ud83d\ude00`))),
			setting("endpoint", `"`+strings.ReplaceAll(want.url, "/", t.pick("/", `\/`))+`"`),
			setting("switchedOn", t.pick("true", `"True"`)),
			setting("somethingNew", t.pick("null", "1e3", `[{"a": [1,],},]`)),
			setting("lameduck", object(setting("wait", fmt.Sprintf("%q", want.wait)), setting("count", fmt.Sprintf(t.pick("%d", `"%d"`, "%d.0"), want.count)))),
		), want)
	})
}

func TestHowYAMLIsTypedAndSavedDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(r *rapid.T) {
		t := typist{r}
		setting := func(key, value string) string {
			return t.anyCase(key) + ": " + fmt.Sprintf(t.pick("%s", `"%s"`, "'%s'", "&anchor %s"), value) + t.pick("\n", " # note\n", "\n\n# note\n")
		}
		want := t.sample()
		t.expect(fromObject, t.pick("", "---\n")+setting("networkName", want.name)+setting("endpoint", want.url)+setting("switchedOn", t.anyCase("Yes"))+
			"lameduck:\n  "+setting("wait", want.wait.String())+"  "+setting("count", fmt.Sprint(want.count)), want)
	})
}

func TestNoMessageShowsASecretFromADamagedFile(t *testing.T) {
	for text, read := range map[string]format{
		"[Global]\nswitchedOn = true\nendpoint = https://me:" + secret + "@example.com\n[Lameduck]\ncount = 1\ntoken = " + secret + "\n" + secret + "==\n": fromINI,
		`{"switchedOn": true,` + "\n" + `"token": "` + secret + `", "lameduck": {"count": 1, "token": "` + secret + `"}}`:                                  fromObject,
		"switchedOn: true\ntoken: " + secret + "\nlameduck:\n  count: 1\n  token: " + secret + "\n":                                                        fromObject,
	} {
		for at := range len(text) {
			for _, damage := range []string{"", " ", "\n", "\n ", `"`, `\`, "[", "*", "{"} {
				damaged := text[:at] + damage + text[at+1:]
				if _, warnings, err := read(strings.NewReader(damaged)); strings.Contains(fmt.Sprint(warnings, err), secret) {
					t.Errorf("%q gave %q and %v", damaged, warnings, err)
				}
			}
		}
	}
}

func TestAnyTextGivesAnErrorOrUsableSettings(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"[Global]\n", "[Lameduck]\n", "[Override", "lameduck", "count", "wait", "tags", "]", "=", ": ", "{", "}", `"`, `\`, "\n", " ", "#", "&a", "*a", "\xff", "\xfe", "0",
	}))
	rapid.Check(t, func(t *rapid.T) {
		text := strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), "")
		for _, read := range []format{fromINI, fromObject} {
			if s, _, err := read(strings.NewReader(text)); err == nil && (s.count < 1 || s.wait < 0) {
				t.Fatalf("accepted %+v", s)
			}
		}
	})
}

func TestWhatHasNoEffectGetsAWarning(t *testing.T) {
	_, warnings, err := fromINI(strings.NewReader("[Global]\nnetworkName = a\nroutes = b\nsomethingNew = c\nNetworkName = d\n"))
	want := []string{
		"these [Global] keys have no effect: routes",
		"line 4: [Global] somethingNew is not known, and is ignored",
		"line 5: [Global] networkName overrides line 2: remove one",
	}
	if err != nil || !slices.Equal(warnings, want) {
		t.Errorf("got %q, %v", warnings, err)
	}
	_, warnings, err = fromObject(strings.NewReader("somethingNew: a\nnetwrokName: b\nunset: null\n"))
	want = []string{"these keys have no effect: somethingNew", "line 2: netwrokName is ignored: did you mean networkName?"}
	if err != nil || !slices.Equal(warnings, want) {
		t.Errorf("got %q, %v", warnings, err)
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, "# more\n"), nil }

func TestWhatCannotBeReadIsRefusedWithItsCause(t *testing.T) {
	var sections strings.Builder
	for i := range MaxList + 1 {
		fmt.Fprintf(&sections, "[Override \"%d\"]\n", i)
	}
	text := func(s string) io.Reader { return strings.NewReader(s) }
	for mention, c := range map[string]struct {
		read format
		file io.Reader
	}{
		"larger than 64 KiB":                 {fromINI, endless{}},
		"larger than 256 KiB":                {fromObject, endless{}},
		"save it as UTF-8":                   {fromINI, text("[\x00G\x00")},
		"Markdown code fence":                {fromObject, text("```json\n{}\n```\n")},
		"line 2: [Lameduck] (a key that may": {fromINI, text("[Lameduck]\nYWJjZGVmZHVuZGVyYWJjZGVmZw==\n")},
		"more than 256 entries":              {fromINI, text("[Global]\ntags = " + strings.Repeat("a,", MaxList+1))},
		"line 257: there are more than":      {fromINI, text(sections.String())},
		"and 950 more mistakes":              {fromINI, text(strings.Repeat("<p>\n", 1000))},
		"the file is for this cloud":         {fromINI, text("[Global]\nproject-id = a\n")},
		"did you mean networkName?":          {fromINI, text("[Global]\nnetwork = a\n")},
		"networkName has no value":           {fromINI, text("[Global]\nnetworkName\n")},
		"there are wait, count":              {fromINI, text("[Lameduck]\nspeed = 1\n")},
		"braces up to line 4":                {fromObject, text("/* a\n */ {\n\"a\": 1\n\"b\": 2}")},
		"quotes around line":                 {fromObject, text("a: 1\nb:\n\tc: 2\n")},
		"networkName is a list or an ob":     {fromObject, text("a: &a [x, x]\nb: &b [*a, *a]\nnetworkName: *b\n")},
	} {
		if _, _, err := c.read(c.file); !strings.Contains(fmt.Sprint(err), mention) {
			t.Errorf("got %.200v, want a mention of %q", err, mention)
		}
	}
}

func TestAURLKeepsOnlyWhatIsNoSecret(t *testing.T) {
	for text, want := range map[string]string{
		"https://example.com:8443/a":       "https://example.com:8443/a",
		"https://me:s@example.com/a?key=s": "https://HIDDEN@example.com/a?HIDDEN",
		"https://me:1/s@example.com#s":     "https://HIDDEN@example.com#HIDDEN",
		"https://me:1?s@example.com":       "https://HIDDEN",
		"/healthz?key=s&to=http://a":       "/healthz?HIDDEN",
	} {
		if got := HideInURL(text); got != want {
			t.Errorf("%s gave %s", text, got)
		}
	}
}

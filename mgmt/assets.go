package mgmt

import (
	"bytes"
	"crypto/sha256"
	"embed"
	"fmt"
	"net/http"
	"path"
	"time"
)

// contentSecurityPolicy allows the UI's own files and API, and nothing inline.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; " +
	"font-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'"

//go:embed ui/dist
var embedded embed.FS

// serveUI reports whether the UI has a file at urlPath. Its views are told apart by the
// URL's fragment, and its links are relative, so it works below any path prefix.
func serveUI(w http.ResponseWriter, r *http.Request, urlPath string) bool {
	if urlPath == "/" {
		urlPath = "/index.html"
	}
	content, err := embedded.ReadFile("ui/dist" + urlPath)
	if err != nil || r.Method != http.MethodGet && r.Method != http.MethodHead {
		return false
	}
	sum := sha256.Sum256(content)
	w.Header().Set("ETag", fmt.Sprintf(`"%x"`, sum[:12]))
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeContent(w, r, path.Base(urlPath), time.Time{}, bytes.NewReader(content))
	return true
}

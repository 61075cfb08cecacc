package mgmt

import (
	"bytes"
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"net/http"
	"time"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/refusal"
)

const (
	definitionsLimit = 128 << 20
	importTimeout    = 5 * time.Minute
)

func definitionRoutes() []route {
	var routes []route
	for _, of := range []struct{ path, whose string }{{"definitions", "the cluster's"}, {"definitions/{vhost}", "a virtual host's"}} {
		routes = append(routes,
			get(of.path, administrator, exportDefinitions, "Export "+of.whose+" definitions").returns(admin.Object{}).takes("download").asHeavy(),
			post(of.path, administrator, using(rawBody(definitionsLimit), importDefinitions), "Import "+of.whose+" definitions, all or nothing").
				reads(admin.Object{}).returns(admin.ImportReport{}).answers(200, 204).takes("dry_run", "report").asHeavy().within(importTimeout),
		)
	}
	return routes
}

func exportDefinitions(c *call) (any, error) {
	file, err := c.service.Export(c.param("vhost"))
	return responder(func(w http.ResponseWriter) {
		if name := c.query("download"); name != "" {
			w.Header().Set("Content-Disposition", mime.FormatMediaType("attachment", map[string]string{"filename": name}))
		}
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(file)
	}), err
}

func importDefinitions(c *call, file []byte) (_ any, err error) {
	if kind, options, _ := mime.ParseMediaType(c.r.Header.Get("Content-Type")); kind == "multipart/form-data" {
		if file, err = uploadedFile(file, options["boundary"]); err != nil {
			return nil, badRequest("the form has no readable field named file: %v", err)
		}
	}
	dryRun := c.dryRun()
	report, err := c.service.Import(c.ctx, c.param("vhost"), file, dryRun)
	if refused, ok := errors.AsType[*refusal.Error](err); ok && (refused.Kind == refusal.NotFound || refused.Kind == refusal.Forbidden) {
		return nil, badRequest("%s", refused.Text)
	}
	if dryRun || c.flag("report") {
		return report, err
	}
	return done(err)
}

func uploadedFile(form []byte, boundary string) ([]byte, error) {
	parts := multipart.NewReader(bytes.NewReader(form), boundary)
	for {
		part, err := parts.NextPart()
		if err != nil {
			return nil, err
		}
		if part.FormName() == "file" {
			return io.ReadAll(part)
		}
	}
}

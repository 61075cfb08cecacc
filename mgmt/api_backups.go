package mgmt

import (
	"io"
	"net/http"
	"time"

	"github.com/warrenmq/warren/broker/admin"
)

const (
	// backupTimeout bounds a whole backup or restore, and transferTimeout each step of it.
	backupTimeout = 24 * time.Hour
	// exportBatchLimit has room for the largest message that RabbitMQ or Warren can be set to take.
	// The node's own limit is for publishers. This message has been confirmed to its publisher
	// already, and each refusal would count toward its delivery limit at the source.
	exportBatchLimit = 528 << 20
)

func backupRoutes() []route {
	return []route{
		get("backup", administrator, downloadBackup, "Download definitions and messages as one binary file").asHeavy().within(backupTimeout),
		post("restore", administrator, restoreBackup, "Load the backup in the body into an empty broker").
			returns(admin.RestoreReport{}).answers(http.StatusOK, http.StatusNoContent).takes("dry_run").asHeavy().within(backupTimeout),
		post("queues/{vhost}/{queue}/import", administrator, using(rawBody(exportBatchLimit), importMessages), "Store a binary export batch of messages, for warren migrate").
			returns(admin.Imported{}).asHeavy().within(importTimeout),
		post("migration", administrator, using(rawBody(definitionsLimit), importMigration), "Take over another broker's definitions, for warren migrate").
			reads(admin.Object{}).returns(admin.MigrationReport{}).takes("dry_run", "older_nack_rule").asHeavy().within(importTimeout),
	}
}

// longTransfer gives up on a client that stalls, and not on one that has much to do.
type longTransfer struct {
	control *http.ResponseController
	in      io.Reader
	out     io.Writer
}

// Setting a deadline fails only on a connection that is gone, as the call after it then does.

func (t longTransfer) Read(b []byte) (int, error) {
	_ = t.control.SetReadDeadline(time.Now().Add(transferTimeout))
	return t.in.Read(b)
}

func (t longTransfer) Write(b []byte) (int, error) {
	_ = t.control.SetWriteDeadline(time.Now().Add(transferTimeout))
	return t.out.Write(b)
}

func (c *call) longTransfer() longTransfer {
	t := longTransfer{http.NewResponseController(c.w), c.r.Body, c.w}
	_ = t.control.SetReadDeadline(time.Time{}) // Or the server's own would end the request.
	return t
}

func downloadBackup(c *call) (any, error) {
	write, err := c.service.Backup(c.ctx)
	return responder(func(w http.ResponseWriter) {
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="warren.backup"`)
		if c.r.Method == http.MethodHead {
			return
		}
		if err := write(c.longTransfer()); err != nil {
			c.settings.Logger.Error("A backup failed", "user", c.user.Name, "error", err)
			_ = http.NewResponseController(w).Flush() // The file's last frame says why.
			panic(http.ErrAbortHandler)               // So that curl and browsers report a failure too.
		}
		c.settings.Logger.Info("A backup was taken", "user", c.user.Name)
	}), err
}

// dryRun takes anything but a plain "no" for a dry run: a misspelt one must change nothing.
func (c *call) dryRun() bool { return c.r.URL.Query().Has("dry_run") && c.query("dry_run") != "false" }

func restoreBackup(c *call) (any, error) {
	if c.dryRun() {
		return done(c.service.CheckRestorable())
	}
	return c.service.Restore(c.ctx, c.longTransfer())
}

func importMigration(c *call, file []byte) (any, error) {
	return c.service.ImportMigration(c.ctx, file, admin.MigrationOptions{DryRun: c.dryRun(), OlderNackRule: c.flag("older_nack_rule")})
}

func importMessages(c *call, batch []byte) (any, error) {
	return c.service.ImportMessages(c.ctx, c.queue(), batch)
}

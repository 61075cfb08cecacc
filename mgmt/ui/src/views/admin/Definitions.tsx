import { useState } from "preact/hooks";
import { messageOf, request } from "../../api/client";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { type Bound, Select } from "../../components/Fields";
import { Card, Facts, Page } from "../../components/Page";
import { useVHosts } from "../../components/Pickers";
import { Loading, Notice } from "../../components/States";
import { count } from "../../lib/format";
import { scoped } from "../../lib/links";

interface Report {
  warnings: string[] | null;
  counts: Record<string, number>;
}

interface Attempt {
  file: File;
  vhost: string;
  report?: Report;
  error?: unknown;
  imported?: boolean;
}

function Scope({ label, ...bound }: { label: string } & Bound<string>) {
  return (
    <Select
      label={label}
      options={[["", "The whole cluster"], ...(useVHosts() ?? []).map((name) => [name, `Virtual host ${name}`] as const)]}
      {...bound}
    />
  );
}

function Export() {
  const [vhost, setVHost] = useState("");
  return (
    <Card
      padded
      title="Export"
      about="Users, virtual hosts, policies, exchanges, queues and bindings as RabbitMQ's JSON. No messages."
    >
      <Scope label="Export from" value={vhost} onChange={setVHost} />
      {vhost === "" && <p class="help">The file holds password hashes. Keep it as you would a secret.</p>}
      <div>
        <a class="button" download href={`api/${scoped("definitions", vhost)}?download=warren-definitions.json`}>
          Download definitions
        </a>
      </div>
    </Card>
  );
}

const upload = ({ file, vhost }: Attempt, mode: "dry_run" | "report") =>
  request<Report>("POST", `${scoped("definitions", vhost)}?${mode}=true`, { body: file });

function Outcome({ attempt: { report, error, imported } }: { attempt: Attempt }) {
  if (error)
    return (
      <Notice tone="critical">
        <strong>The dry run failed. Nothing was changed.</strong> {messageOf(error)}
      </Notice>
    );
  if (!report) return <Loading />;
  const sections = Object.entries(report.counts).filter(([, n]) => n > 0);
  return (
    <>
      <Notice tone="good">
        <strong>{imported ? "Imported." : "The dry run passed. Nothing has changed yet."}</strong>
      </Notice>
      <Facts rows={sections.map(([section, n]) => [section.replaceAll("_", " "), count(n)])} />
      {report.warnings && report.warnings.length > 0 && (
        <Notice tone="warning">
          <div class="prose">
            <ul>
              {report.warnings.map((warning, i) => (
                <li key={i}>{warning}</li>
              ))}
            </ul>
          </div>
        </Notice>
      )}
    </>
  );
}

function Import() {
  const [vhost, setVHost] = useState("");
  const [attempt, setAttempt] = useState<Attempt>();
  const check = (file: File | undefined, into: string) => {
    const started = file && { file, vhost: into };
    setVHost(into);
    setAttempt(started);
    if (!started) return;
    // An answer about a file that has since been replaced is dropped.
    const finish = (result: Partial<Attempt>) =>
      setAttempt((present) => (present === started ? { ...started, ...result } : present));
    upload(started, "dry_run").then(
      (report) => finish({ report }),
      (error: unknown) => finish({ error }),
    );
  };
  const confirm = (checked: Attempt) =>
    ask({
      title: `Import “${checked.file.name}”?`,
      action: "Import",
      consequence:
        "Users, passwords, permissions and policies with the same names will be overwritten, and policies act on queued messages at once. Nothing is deleted. All of it is applied, or none.",
      run: async () => setAttempt({ ...checked, report: await upload(checked, "report"), imported: true }),
      done: "Imported the definitions",
    });
  return (
    <Card padded title="Import" about="A file from Warren or RabbitMQ. It is checked by a dry run first.">
      <Scope label="Import into" value={vhost} onChange={(name) => check(attempt?.file, name)} />
      <input
        type="file"
        aria-label="Definitions file"
        accept=".json,application/json"
        onChange={(event) => check(event.currentTarget.files?.[0], vhost)}
      />
      {attempt && <Outcome attempt={attempt} />}
      {attempt?.report && !attempt.imported && (
        <div>
          <Button tone="primary" onClick={() => confirm(attempt)}>
            Import
          </Button>
        </div>
      )}
    </Card>
  );
}

export function Definitions() {
  return (
    <Page title="Definitions">
      <div class="columns">
        <Export />
        <Import />
      </div>
    </Page>
  );
}

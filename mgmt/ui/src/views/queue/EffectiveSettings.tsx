import type { QueueDetail } from "../../api/types";
import { Card } from "../../components/Page";
import { Empty } from "../../components/States";
import { Table } from "../../components/Table";
import { None } from "../../components/Text";
import { exchangeHref, exchangeLabel } from "../../lib/links";
import { withQuery } from "../../lib/url";
import { settingNamed } from "../../settings/catalogue";
import { describe } from "../../settings/values";

type Row = QueueDetail["effective_settings"][number];

export function EffectiveSettings({ queue }: { queue: QueueDetail }) {
  const shown = ({ key, value }: Row) => {
    if (settingNamed(key)?.kind !== "exchange") return describe(key, value);
    return <a href={exchangeHref({ vhost: queue.vhost, name: String(value) })}>{exchangeLabel(String(value))}</a>;
  };
  const origin = ({ source }: Row) => {
    if (source === "default") return <None>Default</None>;
    if (source === "argument") return "Queue argument";
    return (
      <>
        {source === "policy" ? "Policy" : "Operator policy"}{" "}
        <a href={withQuery("#/policies", { vhost: queue.vhost, q: queue[source] })}>{queue[source]}</a>
      </>
    );
  };
  return (
    <Card title="Settings in force" about="Arguments, policies and defaults, after the rules of which wins.">
      <Table
        label="Settings"
        rows={queue.effective_settings}
        rowKey={({ key }) => key}
        columns={[
          {
            label: "Setting",
            cell: ({ key }) => (
              <>
                {settingNamed(key)?.label ?? key}
                <small>
                  <code>{key}</code>
                </small>
              </>
            ),
          },
          { label: "Value", cell: shown },
          { label: "Comes from", cell: origin },
        ]}
        empty={<Empty icon="policy" title="No argument or policy sets anything" />}
      />
    </Card>
  );
}

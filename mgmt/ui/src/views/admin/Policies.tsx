import { remove } from "../../api/client";
import { usePoll } from "../../api/poll";
import { may } from "../../api/session";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { openDialog } from "../../components/Dialog";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { VHostFilter } from "../../components/Pickers";
import { Empty } from "../../components/States";
import { Badge, Chips } from "../../components/Text";
import { useRoute } from "../../lib/router";
import { describe } from "../../settings/values";
import { PolicyForm } from "./PolicyForm";
import { type AnyPolicy, loadPolicies, policyPath, reaches } from "./policy";
import { RowActions } from "./RowActions";

function deletePolicy(policy: AnyPolicy) {
  ask({
    title: `Delete policy “${policy.name}”?`,
    action: "Delete",
    consequence: `What it matches loses these settings at once: ${Object.keys(policy.definition).join(", ")}. The next policy that matches, if any, takes its place.`,
    run: () => remove(policyPath(policy)),
    done: `Deleted policy “${policy.name}”`,
  });
}

const actions = (policy: AnyPolicy) =>
  may(policy.operator ? "administrator" : "policymaker") && (
    <RowActions
      name={policy.name}
      onEdit={() => openDialog(<PolicyForm policy={policy} />)}
      onDelete={() => deletePolicy(policy)}
    />
  );

export function Policies() {
  const { vhost } = useRoute().query;
  return (
    <Page
      title="Policies"
      about="Settings for every queue or exchange whose name matches. Of several that match, only the highest priority applies."
      actions={
        may("policymaker") && (
          <Button tone="primary" icon="plus" onClick={() => openDialog(<PolicyForm vhost={vhost} />)}>
            Create a policy
          </Button>
        )
      }
    >
      <FilteredTable
        label="Policies"
        from={usePoll(vhost ?? "", (signal) => loadPolicies(vhost, signal))}
        rowKey={policyPath}
        textOf={({ name, pattern, definition }) => [name, pattern, ...Object.keys(definition)].join(" ")}
        filters={<VHostFilter />}
        columns={[
          {
            label: "Policy",
            cell: (policy) => (
              <>
                <span class="row-name">{policy.name}</span> {policy.operator && <Badge tone="accent">Operator</Badge>}
                {policy.vhost !== "/" && <small>in {policy.vhost}</small>}
              </>
            ),
          },
          {
            label: "Matches",
            cell: (policy) => (
              <>
                <code>{policy.pattern}</code>
                <small>{reaches[policy["apply-to"]]?.label}</small>
              </>
            ),
          },
          {
            label: "Sets",
            minor: true,
            cell: ({ definition }) => (
              <Chips table={Object.fromEntries(Object.entries(definition).map(([key, value]) => [key, describe(key, value)]))} />
            ),
          },
          { label: "Priority", kind: "number", minor: true, cell: ({ priority }) => priority },
          { label: "Actions", kind: "actions", cell: actions },
        ]}
        empty={
          <Empty icon="policy" title="No policies">
            <p>Unlike a queue's arguments, a policy can change while the queue is in use.</p>
          </Empty>
        }
      />
    </Page>
  );
}

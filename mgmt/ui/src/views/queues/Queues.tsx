import type { Queue } from "../../api/types";
import { Button } from "../../components/Button";
import { openDialog } from "../../components/Dialog";
import { Page } from "../../components/Page";
import { PagedTable } from "../../components/PagedTable";
import { Empty } from "../../components/States";
import { refKey, scoped } from "../../lib/links";
import { useRoute } from "../../lib/router";
import { withQuery } from "../../lib/url";
import { deleteQueues, pauseQueues, purgeQueues, resumeQueues } from "./actions";
import { CreateQueue } from "./CreateQueue";
import { listQuery, queueColumns } from "./columns";

function bulkActions(chosen: Queue[], clear: () => void) {
  const queues = chosen.filter(({ type }) => type !== "stream");
  const none = queues.length === 0;
  return (
    <>
      <Button small icon="pause" disabled={none} onClick={() => pauseQueues(queues)}>
        Pause
      </Button>
      <Button small icon="play" disabled={none} onClick={() => resumeQueues(queues)}>
        Resume
      </Button>
      <Button small tone="danger" disabled={none} onClick={() => purgeQueues(queues, clear)}>
        Purge
      </Button>
      <Button small tone="danger" icon="trash" onClick={() => deleteQueues(chosen, clear)}>
        Delete
      </Button>
    </>
  );
}

export function Queues() {
  const { vhost } = useRoute().query;
  return (
    <Page
      title="Queues"
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<CreateQueue vhost={vhost} />)}>
          Create a queue
        </Button>
      }
    >
      <PagedTable
        label="Queues"
        path={withQuery(scoped("queues", vhost), listQuery)}
        columns={queueColumns}
        rowKey={refKey}
        bulk={{ nameOf: ({ name }) => name, actions: bulkActions }}
        empty={
          <Empty icon="queue" title="No queues yet">
            <p>Create one here, or let an application declare it.</p>
          </Empty>
        }
      />
    </Page>
  );
}

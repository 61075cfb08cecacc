import { usePoll } from "../../api/poll";
import { Button } from "../../components/Button";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Dropdown, Select, useFields } from "../../components/Fields";
import { Card, Page } from "../../components/Page";
import { NameInput, useVHosts } from "../../components/Pickers";
import { Empty, Loaded, Loading } from "../../components/States";
import { Name } from "../../components/Text";
import { plural } from "../../lib/format";
import { exchangeHref, exchangeLabel, mapHref, queueHref } from "../../lib/links";
import { navigate, useRoute } from "../../lib/router";
import { withQuery } from "../../lib/url";
import { Diagram } from "./Diagram";
import { edgeKey, type Kind, kindOf, nameOf } from "./graph";
import { type Drawn, loadGraph } from "./load";
import { RouteTest, useTrace } from "./RouteTest";

function ChooseFocus({ vhost }: { vhost: string }) {
  const [{ kind, name }, bind] = useFields({ kind: "queue" as Kind, name: "" });
  const show = async () => {
    navigate(mapHref(kind, { vhost, name }));
    return `Showing what is around “${name}”`;
  };
  return (
    <FormDialog title="Focus the map" action="Show" onSubmit={show}>
      <Select
        label="On"
        options={[
          ["queue", "A queue"],
          ["exchange", "An exchange"],
        ]}
        {...bind("kind")}
      />
      <NameInput of={`${kind}s`} vhost={vhost} label="Name" required {...bind("name")} />
    </FormDialog>
  );
}

function Caption({ vhost, drawn: { focus, omitted } }: { vhost: string; drawn: Drawn }) {
  const chosen = useRoute().query.focus !== undefined;
  return (
    <div class="pager">
      {focus === undefined ? (
        <span>The whole virtual host. Choose an object to see only what is around it.</span>
      ) : (
        <span class="about">
          <span>
            Around <Name>{exchangeLabel(nameOf(focus))}</Name>
            {omitted > 0 && `, with ${plural(omitted, "more neighbour")} not drawn`}
          </span>
          <a href={(kindOf(focus) === "queue" ? queueHref : exchangeHref)({ vhost, name: nameOf(focus) })}>
            Open the {kindOf(focus)}
          </a>
          {chosen && <a href={withQuery("#/map", { vhost })}>Clear the focus</a>}
        </span>
      )}
      <ul class="legend">
        <li>
          <span class="line" /> Binding
        </li>
        <li>
          <span class="line dead-letter" /> Dead letters
        </li>
        <li>
          <span class="line alternate" /> Alternate
        </li>
      </ul>
    </div>
  );
}

function VHostMap({ vhost }: { vhost: string }) {
  const { focus } = useRoute().query;
  const trace = useTrace(vhost);
  const pinned = trace.data?.edges ?? [];
  const graph = usePoll(JSON.stringify([focus, pinned.map(edgeKey)]), (signal) => loadGraph(vhost, focus, pinned, signal), {
    keep: true,
  });
  const offered = ({ vertices, exchanges }: Drawn) => {
    const drawn = exchanges.filter((name) => vertices.some(({ exchange }) => exchange?.name === name));
    return [...new Set([...(focus && kindOf(focus) === "exchange" ? [nameOf(focus)] : []), ...drawn, ...exchanges])];
  };
  return (
    <Card>
      <Loaded from={graph}>
        {(drawn) => (
          <>
            <RouteTest exchanges={offered(drawn)} trace={trace} />
            <Caption vhost={vhost} drawn={drawn} />
            {drawn.vertices.length === 0 ? (
              <Empty icon="map" title="Nothing to draw yet">
                <p>Queues and exchanges appear here, with the bindings between them.</p>
              </Empty>
            ) : (
              <div class="canvas">
                <Diagram vhost={vhost} graph={drawn} focus={drawn.focus} lit={trace.data ?? undefined} />
              </div>
            )}
          </>
        )}
      </Loaded>
    </Card>
  );
}

export function MapPage() {
  const names = useVHosts();
  const vhost = useRoute().query.vhost ?? (names?.includes("/") ? "/" : names?.[0]);
  if (vhost === undefined)
    return <Page title="Routing map">{names ? <Empty icon="vhost" title="Your user has no virtual host" /> : <Loading />}</Page>;
  return (
    <Page
      title="Routing map"
      actions={
        <>
          {names && names.length > 1 && (
            <Dropdown
              aria-label="Virtual host"
              options={names}
              value={vhost}
              onChange={(name) => navigate(withQuery("#/map", { vhost: name }))}
            />
          )}
          <Button icon="search" onClick={() => openDialog(<ChooseFocus vhost={vhost} />)}>
            Focus on…
          </Button>
        </>
      }
    >
      <VHostMap key={vhost} vhost={vhost} />
    </Page>
  );
}

// Every view: where it is in the sidebar, who may see it, and what its URL shows.
import type { VNode } from "preact";
import { may, type Role } from "../api/session";
import type { IconName } from "../components/Icon";
import { Definitions } from "../views/admin/Definitions";
import { Limits } from "../views/admin/Limits";
import { Permissions } from "../views/admin/Permissions";
import { Policies } from "../views/admin/Policies";
import { Users } from "../views/admin/Users";
import { VHosts } from "../views/admin/VHosts";
import { ChannelPage, Channels } from "../views/clients/Channels";
import { ConnectionPage } from "../views/clients/ConnectionPage";
import { Connections } from "../views/clients/Connections";
import { Consumers } from "../views/clients/Consumers";
import { ClusterPage } from "../views/cluster/ClusterPage";
import { ExchangePage } from "../views/exchanges/ExchangePage";
import { Exchanges } from "../views/exchanges/Exchanges";
import { MapPage } from "../views/map/MapPage";
import { OverviewPage } from "../views/overview/OverviewPage";
import { QueuePage } from "../views/queue/QueuePage";
import { Queues } from "../views/queues/Queues";

export interface Section {
  /** The first segment of the URL. */
  id: string;
  label: string;
  icon: IconName;
  group: "" | "Messaging" | "Clients" | "Admin";
  role?: Role;
  /** Its list can be narrowed to a virtual host, a choice that is kept between such sections. */
  scoped?: boolean;
  view: (...segments: (string | undefined)[]) => VNode;
}

export const sections: Section[] = [
  { id: "", label: "Overview", icon: "overview", group: "", view: () => <OverviewPage /> },
  { id: "cluster", label: "Cluster", icon: "cluster", group: "", role: "monitoring", view: () => <ClusterPage /> },
  {
    id: "queues",
    label: "Queues",
    icon: "queue",
    group: "Messaging",
    scoped: true,
    view: (vhost, name, tab) => (vhost && name ? <QueuePage vhost={vhost} name={name} tab={tab ?? ""} /> : <Queues />),
  },
  {
    id: "exchanges",
    label: "Exchanges",
    icon: "exchange",
    group: "Messaging",
    scoped: true,
    view: (vhost, name) =>
      vhost && name ? <ExchangePage vhost={vhost} name={name === "amq.default" ? "" : name} /> : <Exchanges />,
  },
  { id: "map", label: "Routing map", icon: "map", group: "Messaging", scoped: true, view: () => <MapPage /> },
  { id: "policies", label: "Policies", icon: "policy", group: "Messaging", scoped: true, view: () => <Policies /> },
  {
    id: "connections",
    label: "Connections",
    icon: "connection",
    group: "Clients",
    scoped: true,
    view: (name) => (name ? <ConnectionPage name={name} /> : <Connections />),
  },
  {
    id: "channels",
    label: "Channels",
    icon: "channel",
    group: "Clients",
    scoped: true,
    view: (name) => (name ? <ChannelPage name={name} /> : <Channels />),
  },
  { id: "consumers", label: "Consumers", icon: "consumer", group: "Clients", scoped: true, view: () => <Consumers /> },
  { id: "users", label: "Users", icon: "user", group: "Admin", role: "administrator", view: () => <Users /> },
  {
    id: "permissions",
    label: "Permissions",
    icon: "key",
    group: "Admin",
    role: "administrator",
    scoped: true,
    view: () => <Permissions />,
  },
  { id: "vhosts", label: "Virtual hosts", icon: "vhost", group: "Admin", role: "administrator", view: () => <VHosts /> },
  { id: "limits", label: "Limits", icon: "limit", group: "Admin", role: "administrator", view: () => <Limits /> },
  { id: "definitions", label: "Definitions", icon: "file", group: "Admin", role: "administrator", view: () => <Definitions /> },
];

export const allowed = ({ role }: Section) => role === undefined || may(role);

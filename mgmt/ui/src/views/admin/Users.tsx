import { identity, remove, request } from "../../api/client";
import { useGet } from "../../api/poll";
import type { Permission, User } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { FormDialog, openDialog } from "../../components/Dialog";
import { Checkbox, Input, useFields } from "../../components/Fields";
import { FilteredTable } from "../../components/FilteredTable";
import { Page } from "../../components/Page";
import { Empty, Notice } from "../../components/States";
import { Badge, None } from "../../components/Text";
import { path, withQuery } from "../../lib/url";
import { PermissionForm } from "./Permissions";
import { RowActions } from "./RowActions";

const tagHelp = {
  management: "Uses this UI and the HTTP API, within their own virtual hosts.",
  policymaker: "Also sets policies there.",
  monitoring: "Also sees the nodes, and everyone's connections.",
  administrator: "Manages users, virtual hosts and the cluster.",
};

function UserForm({ user }: { user?: User }) {
  const [{ name, password, tags }, bind] = useFields({ name: user?.name ?? "", password: "", tags: user?.tags ?? [] });
  const save = async () => {
    const body = { tags, password: password || undefined };
    await request(user ? "PATCH" : "PUT", path`users/${name}`, { body, headers: user ? {} : { "If-None-Match": "*" } });
    return user ? `Saved “${name}”` : `Created “${name}”. Now give them a virtual host.`;
  };
  const self = user?.name === identity.get()?.name;
  return (
    <FormDialog title={user ? `Edit “${name}”` : "Create a user"} action={user ? "Save" : "Create user"} onSubmit={save}>
      {!user && <Input label="Name" required {...bind("name")} />}
      <Input
        label={user ? "New password" : "Password"}
        type="password"
        autocomplete="new-password"
        help={user ? "Leave it empty to keep the present one." : "Leave it empty for a user who logs in by certificate."}
        {...bind("password")}
      />
      <fieldset class="stack">
        <legend>Tags</legend>
        <p class="help">An application needs none.</p>
        {Object.entries(tagHelp).map(([tag, help]) => (
          <Checkbox
            key={tag}
            label={tag}
            help={help}
            value={tags.includes(tag)}
            onChange={(on) => bind("tags").onChange(on ? [...tags, tag] : tags.filter((other) => other !== tag))}
          />
        ))}
      </fieldset>
      {self && !tags.includes("administrator") && (
        <Notice tone="warning">This is you. Without the administrator tag you cannot undo this.</Notice>
      )}
    </FormDialog>
  );
}

function deleteUser({ name }: User) {
  const self = name === identity.get()?.name;
  ask({
    title: `Delete “${name}”?`,
    action: "Delete",
    consequence: `Their permissions and limits will be lost, and their connections closed.${self ? " This is you: you will be logged out for good." : ""}`,
    typed: self ? "delete" : undefined,
    run: () => remove(path`users/${name}`),
    done: `Deleted “${name}”`,
  });
}

export function Users() {
  const users = useGet<User[]>("users?columns=name,tags");
  const permissions = useGet<Permission[]>("permissions?columns=user,vhost").data;
  const access = ({ name }: User) => {
    const vhosts = permissions?.filter(({ user }) => user === name).map(({ vhost }) => vhost);
    if (vhosts?.length !== 0) return vhosts && <a href={withQuery("#/permissions", { q: name })}>{vhosts.join(", ")}</a>;
    return (
      <Button small icon="plus" label={`Grant access to ${name}`} onClick={() => openDialog(<PermissionForm user={name} />)}>
        Grant access
      </Button>
    );
  };
  return (
    <Page
      title="Users"
      actions={
        <Button tone="primary" icon="plus" onClick={() => openDialog(<UserForm />)}>
          Create a user
        </Button>
      }
    >
      <FilteredTable
        label="Users"
        from={users}
        rowKey={({ name }) => name}
        textOf={({ name, tags }) => [name, ...tags].join(" ")}
        columns={[
          { label: "User", cell: ({ name }) => <span class="row-name">{name}</span> },
          {
            label: "Tags",
            cell: ({ tags }) =>
              tags.length > 0 ? (
                <span class="chips">
                  {tags.map((tag) => (
                    <Badge key={tag} tone={tag === "administrator" ? "accent" : undefined}>
                      {tag}
                    </Badge>
                  ))}
                </span>
              ) : (
                <None>Messaging only</None>
              ),
          },
          { label: "Virtual hosts", cell: access },
          {
            label: "Actions",
            kind: "actions",
            cell: (user) => (
              <RowActions
                name={user.name}
                onEdit={() => openDialog(<UserForm user={user} />)}
                onDelete={() => deleteUser(user)}
              />
            ),
          },
        ]}
        empty={<Empty icon="user" title="No users" />}
      />
    </Page>
  );
}

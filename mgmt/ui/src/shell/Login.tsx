import { useEffect, useState } from "preact/hooks";
import { messageOf } from "../api/client";
import { logIn } from "../api/session";
import { Input, useFields } from "../components/Fields";
import { Notice } from "../components/States";

export function Login() {
  const [{ username, password }, bind] = useFields({ username: "", password: "" });
  const [error, setError] = useState("");
  const [busy, setBusy] = useState(false);
  useEffect(() => {
    document.title = "Log in · Warren";
    document.querySelector("input")?.focus();
  }, []);
  const submit = (event: Event) => {
    event.preventDefault();
    setBusy(true);
    logIn(username, password)
      .catch((failure: unknown) => setError(messageOf(failure)))
      .finally(() => setBusy(false));
  };
  return (
    <main class="centered">
      <form class="card login" onSubmit={submit}>
        <img src="icon.svg" alt="" width={44} height={44} />
        <div>
          <h1>Log in to Warren</h1>
          <p class="faint">{location.host}</p>
        </div>
        <Input label="Username" autocomplete="username" required {...bind("username")} />
        <Input label="Password" type="password" autocomplete="current-password" required {...bind("password")} />
        {error && <Notice tone="critical">{error}</Notice>}
        <button type="submit" class="button primary" aria-busy={busy}>
          Log in
        </button>
      </form>
    </main>
  );
}

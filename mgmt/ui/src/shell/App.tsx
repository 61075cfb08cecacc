import { identity } from "../api/client";
import { usePoll } from "../api/poll";
import { resumeSession } from "../api/session";
import { Failure, Loading } from "../components/States";
import { useStore } from "../lib/store";
import { Login } from "./Login";
import { Shell } from "./Shell";

function Resume() {
  const { error } = usePoll("session", resumeSession, { every: 0 });
  return <main class="centered">{error ? <Failure error={error} /> : <Loading />}</main>;
}

export function App() {
  const user = useStore(identity);
  if (user === undefined) return <Resume />;
  return user ? <Shell key={user.name} user={user} /> : <Login />;
}

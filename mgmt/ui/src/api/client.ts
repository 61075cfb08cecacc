import { Store } from "../lib/store";
import type { Identity } from "./types";

/** Who is logged in: null for nobody, undefined until that is known. */
export const identity = new Store<Identity | null | undefined>(undefined);

/** When the broker stopped answering, or null while it answers. */
export const unreachableSince = new Store<number | null>(null);

export class ApiError extends Error {
  /** The status is 0 if no answer came. */
  constructor(
    readonly status: number,
    readonly kind: string,
    message: string,
  ) {
    super(message);
  }
}

export interface RequestOptions {
  /** A Blob is sent as it is, and anything else as JSON. */
  body?: unknown;
  headers?: Record<string, string>;
  signal?: AbortSignal;
  parse?: (text: string) => unknown;
}

const readTimeout = 15_000;
/** Longer than the broker gives its slowest change, an import. */
const changeTimeout = 330_000;

const plainWords = new Map([
  ["Not_Authorized", "Wrong username or password, or this user may only log in from the broker's own machine."],
  ["Access refused.", "Your permissions on this virtual host do not allow that."],
  ["Not management user", "This user has no tag that allows the management UI."],
  ["User not authorised to access object", "Your user has no access to that."],
  ["Not Found", "It does not exist. It may have been deleted."],
]);

function refusal(status: number, text: string): ApiError {
  try {
    const { error, reason } = JSON.parse(text) as { error: string; reason: string };
    return new ApiError(status, error, plainWords.get(reason) ?? reason);
  } catch {
    return new ApiError(status, "", `The broker answered with status ${status}.`);
  }
}

async function send(method: string, path: string, { body, headers, signal }: RequestOptions) {
  const reading = method === "GET";
  const timeout = AbortSignal.timeout(reading ? readTimeout : changeTimeout);
  const request = new Request(`api/${path}`, {
    method,
    headers: {
      "X-Requested-With": "warren",
      "X-CSRF-Token": identity.get()?.csrf_token ?? "",
      "Content-Type": "application/json",
      ...headers,
    },
    body: body instanceof Blob ? body : JSON.stringify(body),
    signal: signal ? AbortSignal.any([signal, timeout]) : timeout,
  });
  try {
    const response = await fetch(request);
    // These two come from a proxy in front of the broker.
    if (response.status !== 502 && response.status !== 504) {
      const text = await response.text();
      unreachableSince.set(null);
      return { status: response.status, text };
    }
  } catch {
    signal?.throwIfAborted();
  }
  unreachableSince.set(unreachableSince.get() ?? Date.now());
  throw new ApiError(
    0,
    "unreachable",
    `The broker did not answer.${reading ? "" : " The change may or may not have been made."}`,
  );
}

export async function request<T = void>(method: string, path: string, options: RequestOptions = {}): Promise<T> {
  // A browser resolves these before sending, so the request would act on another object.
  if (/(^|\/)\.\.?(\/|$)/.test(path.split("?")[0] ?? "")) {
    throw new Error('A browser cannot address an object named "." or "..". Use warren ctl for it.');
  }
  const { status, text } = await send(method, path, options);
  if (status === 401 && text === "") {
    identity.set(null);
    throw new ApiError(status, "logged_out", "Your session has ended.");
  }
  if (status === 401 && text.includes("X-CSRF-Token")) {
    identity.set(await get<Identity>("session"));
    throw new ApiError(status, "csrf", "Another tab has logged in since. Nothing was changed: try again.");
  }
  if (status >= 400) throw refusal(status, text);
  return (text === "" ? undefined : (options.parse ?? JSON.parse)(text)) as T;
}

export const get = <T>(path: string, signal?: AbortSignal) => request<T>("GET", path, { signal });
export const put = (path: string, body?: unknown) => request("PUT", path, { body });
export const post = <T = void>(path: string, body?: unknown) => request<T>("POST", path, { body });
export const remove = (path: string) => request("DELETE", path);

export const isMissing = (error: unknown) => error instanceof ApiError && error.status === 404;
export const messageOf = (error: unknown) => (error instanceof Error ? error.message : String(error));

/** For a `catch`: turns "not found" into undefined. */
export function orMissing(error: unknown): undefined {
  if (!isMissing(error)) throw error;
}

/** For creating with PUT, which would otherwise replace or silently keep what has the name. */
export async function refuseIfListed(list: string, name: string) {
  const found = await get<{ name: string }[]>(`${list}?columns=name&disable_stats=true`);
  if (found.some((item) => item.name === name)) throw new Error(`“${name}” exists already.`);
}

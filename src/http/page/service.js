// Asking the service for data or for a change, and saying why it did not comply.

const PATIENCE_MS = 10_000;
/** With its prefix, and without a trailing slash. */
const PAGE = `${location.origin}${location.pathname.replace(/\/$/, "")}`;
const UNSURE = "If the change was made, it will be listed here.";
const SIGN_IN = "Reload this page to sign in.";

/** Gives `{data}`, or `{fault, remedy}` in words. */
async function ask(query = "") {
  const request = (redirect) => fetch(`${PAGE}.json${query}`, { redirect, signal: AbortSignal.timeout(PATIENCE_MS) });
  let fault = { fault: "The service is not answering." };
  try {
    // Following a redirect to another origin fails just as a dead service does, so it is noticed first.
    let response = await request("manual");
    if (response.type === "opaqueredirect") {
      fault = { fault: "The service redirects elsewhere, perhaps to a login page.", remedy: SIGN_IN };
      response = await request("follow");
    }
    const { ok, status, headers } = response;
    if (status === 401 || status === 403) return { fault: `The service refused access (${status}).`, remedy: SIGN_IN };
    if (!ok) return { fault: `The service answered with status ${status}.` };
    if (headers.get("content-type")?.includes("html")) {
      return { fault: "The service answered with a web page, perhaps a login page.", remedy: SIGN_IN };
    }
    const text = await response.text();
    fault = { fault: "The service answered with something other than the pools' data." };
    const data = JSON.parse(text);
    return Array.isArray(query ? data.history : data.pools) ? { data } : fault;
  } catch {
    return fault;
  }
}

/** Gives `{change}`, `{needsToken}` or `{fault}`. */
async function patchConfig(name, values, process, token) {
  const url = `${PAGE}/${encodeURIComponent(name)}/config?${new URLSearchParams({ process: process.id })}`;
  // A header holds bytes, and a token may have any letters.
  const bytes = token && String.fromCharCode(...new TextEncoder().encode(token));
  try {
    const response = await fetch(url, {
      method: "PATCH",
      headers: { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${bytes}` }) },
      body: JSON.stringify(values),
      redirect: "error",
      signal: AbortSignal.timeout(PATIENCE_MS),
    });
    if (response.status === 401) return { needsToken: true };
    if (response.ok) return { change: await response.json() };
    // Any other answer is a proxy's, which may have passed the request on.
    const isOurs = response.status < 500 && response.headers.get("content-type")?.startsWith("text/plain");
    if (isOurs) return { fault: `Nothing was changed: ${await response.text()}` };
    return { fault: `The answer had status ${response.status}. ${UNSURE}` };
  } catch {
    return { fault: `There was no answer. ${UNSURE}` };
  }
}

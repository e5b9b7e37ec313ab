// Asking the service, and saying why it gave no data.

const PATIENCE_MS = 10_000;
/** Beside this page, whatever its prefix and with or without a trailing slash. */
const SOURCE = `${location.origin}${location.pathname.replace(/\/$/, "")}.json`;
const SIGN_IN = "Reload this page to sign in.";

/** Gives `{data}`, or `{fault, remedy}` in words. */
async function ask(query = "") {
  const request = (redirect) => fetch(SOURCE + query, { redirect, signal: AbortSignal.timeout(PATIENCE_MS) });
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
